/* Runs one program for the workstation, and leaves nothing behind however the connection ends.
 * The program's streams travel in frames, so the end of our own input always means "stop". */
#ifndef SUPERVISE_H
#define SUPERVISE_H

#undef _GNU_SOURCE
#define _GNU_SOURCE
#undef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64

#include "runtime/frame.h"

#include <sys/types.h>

/* crosskern/remote/supervised.py has the same numbers. */
enum frame_kind {
    INPUT = 1, /* to the board: the program's standard input */
    INPUT_END,
    PING,
    WANTED,      /* a byte for each LISTED file: 1 to send it */
    OUTPUT = 16, /* from the board */
    ERRORS,
    TAKEN,   /* a u32: this much input was passed on, and so much more may be sent */
    WAITING, /* who holds the GPU */
    STARTED,
    FAILED, /* why the program could not start, or a file could not be read */
    ENDED,  /* a struct ending */
    LISTED, /* a u64 size, then a file's path in the work folder */
    LIST_END,
    DATA,
    FILE_END,
};

enum { INPUT_WINDOW = 1 << 18, LARGEST_FRAME = 1 << 16 };

struct ending {
    enum { EXITED, SIGNALLED, TIMED_OUT, ABANDONED } how;
    int32_t number;
};

struct job {
    const char *work; /* where work folders go, and then this run's own */
    const char *sent, *lock, *holder;
    char **argv, **env;
    double timeout, silence; /* seconds; a timeout of 0 is none */
    bool collect;
};

/* Our ends of its pipes. `news` carries whole frames until the program has started. */
struct child {
    pid_t pid;
    int input, output, errors, news;
};

/* child.c */
bool child_start(struct child *child, const struct job *job);
void child_kill_all(pid_t pid);

/* relay.c */
struct ending relay(struct child *child, const struct job *job, int signals);
bool await_wanted(unsigned char *wanted, size_t count, const struct job *job, int signals);

/* folder.c */
bool folder_make(struct job *job);
bool folder_collect(const struct job *job, int signals);
void folder_remove(const char *path);

/* main.c: a FAILED frame that ends with errno's text. Returns false. */
bool fail(int fd, const char *what, const char *name);

#endif
