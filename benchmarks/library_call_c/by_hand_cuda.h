/* The least that a CUDA host must do. */
#include "runtime/cuda_driver.h"

static void *stream, *function;
static void *pinned[3];

static void *hand_open(const char *code)
{
    void *context, *module;
    MUST(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxPushCurrent_v2(context));
    MUST(!cuModuleLoadData(&module, code) && !cuModuleGetFunction(&function, module, "vector_add"));
    for (int i = 0; i < 3; i++) {
        CUdeviceptr address;
        MUST(!cuMemAlloc_v2(&address, sizeof *a * n));
        device[i] = (void *)address;
    }
    MUST(!cuStreamCreate(&stream, 1));
    return stream;
}

static void hand_wait(void)
{
    MUST(!cuStreamSynchronize(stream));
}

static void hand_enqueue(void)
{
    void *arguments[] = {&device[0], &device[1], &device[2], &n};
    unsigned blocks = ((n + 3) / 4 + GROUP - 1) / GROUP;
    MUST(!cuLaunchKernel(function, blocks, 1, 1, GROUP, 1, 1, 0, stream, arguments, NULL));
}

static void through(float *left, float *right, float *sum)
{
    MUST(!cuMemcpyHtoDAsync_v2((CUdeviceptr)device[0], left, sizeof *a * n, stream));
    MUST(!cuMemcpyHtoDAsync_v2((CUdeviceptr)device[1], right, sizeof *a * n, stream));
    hand_enqueue();
    MUST(!cuMemcpyDtoHAsync_v2(sum, (CUdeviceptr)device[2], sizeof *a * n, stream));
    hand_wait();
}

static void hand_plain(void)
{
    through(a, b, c);
}

static void hand_map(void)
{
    for (int i = 0; i < 3; i++) {
        MUST(!cuMemHostAlloc(&pinned[i], sizeof *a * n, 0));
        memcpy(pinned[i], a, sizeof *a * n);
    }
}

static void hand_mapped(void)
{
    through(pinned[0], pinned[1], pinned[2]);
}
