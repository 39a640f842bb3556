#include "frame.h"

#include <errno.h>
#include <unistd.h>

bool ck_read_all(int fd, void *data, size_t size)
{
    for (char *next = data; size > 0;) {
        ssize_t count = read(fd, next, size);
        if (count > 0) {
            next += count;
            size -= (size_t)count;
        } else if (count == 0) {
            errno = 0;
            return false;
        } else if (errno != EINTR) {
            return false;
        }
    }
    return true;
}

/* One write makes one SSH packet. A second small one would wait for the first's ACK. */
bool ck_write_pieces(int fd, struct iovec *pieces, int count)
{
    while (count > 0) {
        ssize_t written = writev(fd, pieces, count);
        if (written < 0 && errno != EINTR)
            return false;
        size_t done = written < 0 ? 0 : (size_t)written;
        for (; count > 0 && done >= pieces->iov_len; pieces++, count--)
            done -= pieces->iov_len;
        if (count > 0) {
            pieces->iov_base = (char *)pieces->iov_base + done;
            pieces->iov_len -= done;
        }
    }
    return true;
}

bool ck_write_all(int fd, const void *data, size_t size)
{
    return ck_write_pieces(fd, &(struct iovec){(void *)data, size}, 1);
}

bool ck_skip(int fd, uint64_t size)
{
    char sink[16384];
    while (size > 0) {
        size_t piece = size < sizeof sink ? (size_t)size : sizeof sink;
        if (!ck_read_all(fd, sink, piece))
            return false;
        size -= piece;
    }
    return true;
}

bool ck_write_frame(int fd, uint32_t kind, const void *data, size_t size)
{
    ck_frame header = {kind, (uint32_t)size};
    struct iovec pieces[] = {{&header, sizeof header}, {(void *)data, size}};
    return ck_write_pieces(fd, pieces, 2);
}
