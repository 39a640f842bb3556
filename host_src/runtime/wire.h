/* The stream of jobs, as docs/protocol.md describes it. crosskern/remote/wire.py is its twin. */
#ifndef CK_WIRE_H
#define CK_WIRE_H

#include <stdint.h>

#define CK_GREETING "\ncrosskern-serve 1\n"

enum { CK_MOST_CODE_BYTES = 64 << 20, CK_SECONDS_TO_PREPARE = 120 };

enum { CK_DEVICE = 1, CK_JOB, CK_RESULT, CK_ERROR, CK_WAITING, CK_RUNNING };

typedef struct {
    uint32_t layout, is_gpu, compute_units, reserved;
    uint64_t memory, largest_buffer;
    char name[256], driver[256];
} ck_wire_device;

enum { CK_JOB_TIMING = 1, CK_JOB_GUARD = 2, CK_JOB_RESET = 4, CK_JOB_DOWNLOAD = 8 };

typedef struct {
    uint32_t flags, poison;
    uint64_t timeout_ms, code_size;
} ck_wire_job;

enum { CK_SENT = 1, CK_KEPT, CK_STORED, CK_BUILT_IN };

typedef struct {
    uint64_t source, size;
} ck_wire_input;

typedef struct {
    uint64_t nanoseconds, event_count;
} ck_wire_result;

typedef struct {
    uint32_t kind, index; /* of the step for a kernel, otherwise of the buffer */
    uint64_t queued, submitted, started, ended;
} ck_wire_event;

/* These go on from crosskern_status. */
enum { CK_TIMED_OUT = 100, CK_CRASHED, CK_BAD_STREAM, CK_BOARD_FAULT };
enum { CK_ERROR_FATAL = 1, CK_ERROR_INPUTS_LOST = 2 };

typedef struct {
    uint32_t status;
    int32_t step;
    uint32_t flags;
} ck_wire_error;

#endif
