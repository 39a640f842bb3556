/* What the files of the executable share. */
#ifndef CK_MAIN_H
#define CK_MAIN_H

#include <stdio.h>

#include "runtime.h"

typedef struct {
    crosskern_options options;
    bool serve;
    const char *lock, *holder, *out;
    char **inputs, **settings; /* NAME=FILE and NAME=VALUE, up to a NULL */
} ck_command;

/* An .npy file, read as far as its data. */
typedef struct {
    FILE *file;
    const char *path;
    int axes;
    int64_t shape[CK_MOST_AXES];
    bool swapped, fortran_order;
} ck_npy;

#pragma GCC visibility push(hidden)

int ck_serve(const ck_program *program, const ck_command *command);
int ck_by_hand(const ck_program *program, const ck_command *command);

bool ck_npy_open(ck_runtime *rt, const ck_buffer *buffer, const char *path, ck_npy *npy);
bool ck_npy_read(ck_runtime *rt, const ck_npy *npy, const ck_slot *slot);
bool ck_npy_write(ck_runtime *rt, const char *folder, const ck_slot *slot);

/* watchdog.c ends the process at a deadline, on a crash and when `input` closes. */
bool ck_watchdog_start(int input, int output);
void ck_watchdog_follow(const ck_runtime *rt);
void ck_watchdog_arm(const char *activity, uint64_t milliseconds);
void ck_watchdog_disarm(void);
void ck_watchdog_idle(bool idle);
bool ck_send_error(int output, uint32_t status, int step, uint32_t flags, const char *message);

#pragma GCC visibility pop

#endif
