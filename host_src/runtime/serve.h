/* The state of a host program that serves jobs. */
#ifndef CK_SERVE_H
#define CK_SERVE_H

#include "main.h"
#include "wire.h"

typedef struct {
    ck_wire_input given; /* by the present job */
    bool held;           /* the last content is still here, for a job that says CK_KEPT */
    void *pristine;      /* that content, if kernels may change the buffer */
} ck_input;

typedef struct {
    ck_runtime *rt;
    const ck_command *command;
    int input, output;
    bool broken; /* the stream ended, or can no longer be followed */
    ck_wire_job job;
    char *code;
    ck_input *inputs; /* one for each buffer */
} ck_server;

static inline bool ck_is_given(const ck_slot *slot)
{
    return ck_is_input(slot->buffer) || slot->buffer->role == CK_CONSTANT;
}

#pragma GCC visibility push(hidden)

/* receive.c. The whole job is read even if it fails, unless the stream is `broken`. */
bool ck_receive_job(ck_server *server, uint32_t kind, uint32_t size);
bool ck_place_inputs(ck_server *server);

#pragma GCC visibility pop

#endif
