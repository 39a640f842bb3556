/* The application's own CUDA context, stream and buffers. */
#include <threads.h>

#include "runtime/cuda_driver.h"

CUresult cuCtxCreate_v2(void **context, unsigned flags, int device);
CUresult cuCtxDestroy_v2(void *context);
CUresult cuLaunchHostFunc(void *stream, void (*function)(void *), void *data);

static void *context, *stream;
static _Atomic int gate_open, gate_passed;

static void own_open(crosskern_options *options)
{
    void *current = &current;
    CHECK(!cuCtxGetCurrent(&current) && !current); /* the library left none behind */
    CHECK(!cuCtxCreate_v2(&context, 0, 0) && !cuStreamCreate(&stream, 1));
    options->queue = stream;
}

static void *own_buffer(void *content, size_t size)
{
    CUdeviceptr memory;
    CHECK(!cuMemAlloc_v2(&memory, size) && !cuMemcpyHtoDAsync_v2(memory, content, size, stream));
    return (void *)memory;
}

static void own_read(void *buffer, void *place, size_t size)
{
    CHECK(!cuMemcpyDtoHAsync_v2(place, (CUdeviceptr)buffer, size, stream));
    CHECK(!cuStreamSynchronize(stream));
}

/* It gives up in the end: the GPU may be shared. */
static void wait_at_gate(void *unused)
{
    (void)unused;
    for (int i = 0; i < 5000 && !gate_open; i++)
        thrd_sleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    gate_passed = 1;
}

static void own_hold(void)
{
    CHECK(!cuLaunchHostFunc(stream, wait_at_gate, NULL));
}

static void own_let_go(void)
{
    CHECK(!gate_passed);
    gate_open = 1;
}

static void own_close(void)
{
    CHECK(!cuCtxDestroy_v2(context));
}
