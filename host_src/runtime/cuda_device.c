/* Opening a CUDA device. The primary context is the one that the caller's cudaMalloc uses too. */
#include "cuda_backend.h"

#include <stdio.h>
#include <stdlib.h>

/* Leaves the calling thread's own context as it was. */
bool ck_cu_enter(ck_runtime *rt)
{
    ck_cu *cu = ck_cu_of(rt);
    void *current = NULL;
    if (cuCtxGetCurrent(&current) == CUDA_SUCCESS && current == cu->context)
        return true;
    return cu->pushed = CK_CU(rt, NULL, cuCtxPushCurrent_v2, cu->context);
}

void ck_cu_leave(ck_runtime *rt)
{
    ck_cu *cu = ck_cu_of(rt);
    void *ours;
    if (cu->pushed)
        cuCtxPopCurrent_v2(&ours);
    cu->pushed = false;
}

static bool identify(ck_runtime *rt, int handle, ck_device *device)
{
    device->is_gpu = true;
    return CK_CU(rt, NULL, cuDeviceGetName, device->name, sizeof device->name - 1, handle);
}

static bool choose(ck_runtime *rt, const crosskern_options *options)
{
    ck_cu *cu = ck_cu_of(rt);
    int count = 0, handles[CK_MOST_DEVICES];
    if (!CK_CU(rt, NULL, cuDeviceGetCount, &count) ||
        !ck_cu_check(rt, count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE, "cuDeviceGetCount", NULL))
        return false;
    count = count < CK_MOST_DEVICES ? count : CK_MOST_DEVICES;
    ck_device *devices = ck_allocate(rt, (size_t)count, sizeof *devices);
    bool known = devices != NULL;
    for (int i = 0; known && i < count; i++)
        known = CK_CU(rt, NULL, cuDeviceGet, &handles[i], i) && identify(rt, handles[i], &devices[i]);
    int index = known ? ck_choose_device(rt, options, devices, count) : -1;
    free(devices);
    if (index < 0)
        return false;
    cu->device = handles[index];
    return cu->retained = CK_CU(rt, NULL, cuDevicePrimaryCtxRetain, &cu->context, cu->device);
}

static bool find_context(ck_runtime *rt, const crosskern_options *options)
{
    const uintptr_t last_default_stream = 2; /* the legacy one is 1, and each thread's own is 2 */
    ck_cu *cu = ck_cu_of(rt);
    cu->context = options->context;
    if ((uintptr_t)options->queue > last_default_stream) {
        if (!CK_CU(rt, NULL, cuStreamGetCtx, options->queue, &cu->context))
            return false;
        if (options->context && options->context != cu->context)
            return ck_fail(rt, CROSSKERN_BAD_ARGUMENT, "the stream belongs to another context");
    } else if (options->queue && !cu->context && !CK_CU(rt, NULL, cuCtxGetCurrent, &cu->context)) {
        return false;
    }
    return cu->context || choose(rt, options);
}

static int ask(ck_runtime *rt, int attribute)
{
    int value = 0;
    CK_CU(rt, NULL, cuDeviceGetAttribute, &value, attribute, ck_cu_of(rt)->device);
    return value;
}

static bool describe(ck_runtime *rt)
{
    ck_cu *cu = ck_cu_of(rt);
    ck_device *device = &rt->device;
    size_t memory = 0;
    int version = 0;
    if (!CK_CU(rt, NULL, cuCtxGetDevice, &cu->device) || !identify(rt, cu->device, device) ||
        !CK_CU(rt, NULL, cuDeviceTotalMem_v2, &memory, cu->device) ||
        !CK_CU(rt, NULL, cuDriverGetVersion, &version))
        return false;
    snprintf(device->driver, sizeof device->driver, "CUDA %d.%d", version / 1000, version / 10 % 100);
    device->memory = device->largest_buffer = memory;
    device->compute_units = (uint32_t)ask(rt, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    device->shares_memory = ask(rt, CU_DEVICE_ATTRIBUTE_INTEGRATED);
    cu->sm = 10 * ask(rt, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
             ask(rt, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    cu->cooperates = ask(rt, CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH);
    cu->default_shared_bytes = ask(rt, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK);
    int on_request = ask(rt, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    device->local_memory =
        (size_t)(on_request > cu->default_shared_bytes ? on_request : cu->default_shared_bytes);
    for (int axis = 0; axis < 3; axis++) {
        device->work_items[axis] = (size_t)ask(rt, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X + axis);
        cu->largest_grid[axis] = ask(rt, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X + axis);
    }
    return rt->status == CROSSKERN_OK;
}

bool ck_cu_open(ck_runtime *rt, const crosskern_options *options)
{
    ck_cu *cu = rt->api = ck_allocate(rt, 1, sizeof *cu);
    if (!cu || !CK_CU(rt, NULL, cuInit, 0) || !find_context(rt, options) || !ck_cu_enter(rt))
        return false;
    cu->stream = options->queue;
    /* A stream made with no flags stays in order with the caller's default stream. */
    if (describe(rt) && !cu->stream)
        cu->own_stream = CK_CU(rt, NULL, cuStreamCreate, &cu->stream, 0);
    ck_cu_leave(rt);
    return rt->status == CROSSKERN_OK;
}

static void destroy_event(void *event)
{
    if (event)
        cuEventDestroy_v2(event);
}

void ck_cu_close(ck_runtime *rt)
{
    ck_cu *cu = ck_cu_of(rt);
    if (cu->context && ck_cu_enter(rt)) {
        for (int i = 0; i < CK_MOST_MARKS; i++) {
            destroy_event(rt->marks[i].start);
            destroy_event(rt->marks[i].end);
        }
        destroy_event(cu->origin);
        if (cu->own_stream)
            cuStreamDestroy_v2(cu->stream);
        ck_cu_leave(rt);
    }
    if (cu->retained)
        cuDevicePrimaryCtxRelease(cu->device);
    free(cu);
}
