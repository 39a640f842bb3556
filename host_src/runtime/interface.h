#ifndef CROSSKERN_INTERFACE_1
#define CROSSKERN_INTERFACE_1

#include <stddef.h>
#include <stdint.h>

/* These types are the same in every library that crosskern generates. */

typedef enum {
    CROSSKERN_OK = 0,
    CROSSKERN_BAD_ARGUMENT,  /* a size, pointer or option cannot be used */
    CROSSKERN_NO_DEVICE,     /* no driver, or no device of the kind that is wanted */
    CROSSKERN_UNSUPPORTED,   /* the device lacks an extension, or a step exceeds its limits */
    CROSSKERN_BUILD_FAILED,  /* the driver did not compile the kernels */
    CROSSKERN_NO_MEMORY,     /* on the device or beside it */
    CROSSKERN_OVERFLOW,      /* an output has more rows than its buffer holds */
    CROSSKERN_NOT_FINISHED,  /* a repeat reached its bound */
    CROSSKERN_STRAY_WRITE,   /* guard bytes changed; only crosskern's own tests set guards */
    CROSSKERN_DEVICE_FAILED, /* the driver reported a fault: close the handle */
} crosskern_status;

/* All zero, or no options at all, means: the first GPU, with a context and queue of its own. */
typedef struct {
    const char *device;       /* part of a device's name, or its index */
    int allow_cpu;            /* take a CPU device when there is no GPU */
    const char *cache_folder; /* keep compiled OpenCL kernels here between runs */
    void *context;            /* your cl_context or CUcontext */
    void *queue;              /* your in-order cl_command_queue, or your CUstream */
    int timing;               /* record an event for every transfer and kernel */
} crosskern_options;

typedef enum {
    CROSSKERN_UPLOAD,
    CROSSKERN_FILL,
    CROSSKERN_KERNEL,
    CROSSKERN_DOWNLOAD,
} crosskern_event_kind;

/* Times are nanoseconds from the call's first event. */
typedef struct {
    crosskern_event_kind kind;
    const char *name; /* of the buffer or kernel */
    uint64_t queued, submitted, started, ended;
} crosskern_event;

#endif
