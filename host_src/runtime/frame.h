/* Framed messages on a pipe: a header, then `size` bytes. Every board is little-endian. */
#ifndef CK_FRAME_H
#define CK_FRAME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

typedef struct {
    uint32_t kind;
    uint32_t size;
} ck_frame;

/* These move all of `size` bytes or return false. After the input's end, errno is 0. */
bool ck_read_all(int fd, void *data, size_t size);
bool ck_write_all(int fd, const void *data, size_t size);
bool ck_write_pieces(int fd, struct iovec *pieces, int count); /* uses them up */
bool ck_skip(int fd, uint64_t size);

/* Safe in a signal handler. Threads that share `fd` must take turns. */
bool ck_write_frame(int fd, uint32_t kind, const void *data, size_t size);

#endif
