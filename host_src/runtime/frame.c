#include "frame.h"

#include <errno.h>
#include <string.h>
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

bool ck_write_all(int fd, const void *data, size_t size)
{
    for (const char *next = data; size > 0;) {
        ssize_t count = write(fd, next, size);
        if (count >= 0) {
            next += count;
            size -= (size_t)count;
        } else if (errno != EINTR) {
            return false;
        }
    }
    return true;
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
    /* A small frame goes in one write, so that the SSH server sends it as one packet. */
    struct {
        ck_frame header;
        char start[4088];
    } first;
    size_t head = size < sizeof first.start ? size : sizeof first.start;
    first.header = (ck_frame){kind, (uint32_t)size};
    if (head > 0)
        memcpy(first.start, data, head);
    return ck_write_all(fd, &first, sizeof first.header + head) &&
           (head == size || ck_write_all(fd, (const char *)data + head, size - head));
}
