#undef _GNU_SOURCE
#define _GNU_SOURCE
#include "lock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { HOLDER_BYTES = 256, MOST_MS_TO_SIGN = 100 };

static int open_shared(const char *path)
{
    const int flags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
    /* In a sticky folder, O_CREAT alone is refused on a file that another user made. */
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | flags, 0666);
    if (fd >= 0) {
        fchmod(fd, 0666);
        return fd;
    }
    int why_not_made = errno;
    if ((fd = open(path, O_RDWR | flags)) < 0 && (fd = open(path, O_RDONLY | flags)) < 0 &&
        errno == ENOENT)
        errno = why_not_made;
    return fd;
}

static void read_holder(int fd, char text[HOLDER_BYTES])
{
    memset(text, 0, HOLDER_BYTES);
    if (pread(fd, text, HOLDER_BYTES - 1, 0) <= 0)
        snprintf(text, HOLDER_BYTES, "another program");
}

static void sign(int fd, const char *holder)
{
    char ours[HOLDER_BYTES] = {0}, there[HOLDER_BYTES];
    struct stat file;
    snprintf(ours, sizeof ours, "%s", holder ? holder : "another program");
    read_holder(fd, there);
    /* Spare the flash a write for each job, and never write through a planted hard link. */
    if (strcmp(ours, there) == 0 || fstat(fd, &file) != 0 || file.st_nlink != 1)
        return;
    ssize_t written = pwrite(fd, ours, sizeof ours, 0);
    (void)written; /* an unsigned lock still locks */
}

/* A holder signs a moment after it locks. Until then the name is the last one's, and often ours. */
static int lock_or_name_holder(int fd, const char *ours, char other[HOLDER_BYTES])
{
    for (int waited = 0; flock(fd, LOCK_EX | LOCK_NB) != 0; waited++) {
        int error = errno;
        read_holder(fd, other);
        if (!ours || strcmp(other, ours) != 0 || waited == MOST_MS_TO_SIGN)
            return error;
        usleep(1000);
    }
    return 0;
}

int ck_lock_take(const char *path, const char *holder, ck_lock_waiting *waiting, void *context)
{
    int fd = open_shared(path);
    if (fd < 0)
        return -1;
    char other[HOLDER_BYTES];
    int refusal = lock_or_name_holder(fd, holder, other);
    if (refusal) {
        if (refusal == EWOULDBLOCK && waiting)
            waiting(other, context);
        while (flock(fd, LOCK_EX) != 0) {
            int error = errno;
            if (error != EINTR) {
                close(fd);
                errno = error;
                return -1;
            }
        }
    }
    sign(fd, holder);
    return fd;
}
