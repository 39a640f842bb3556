/* The CUDA backend: its table, its kernels and its events. */
#include "cuda_backend.h"

static bool find_kernel(ck_runtime *rt, void *module, const ck_step *step, ck_kernel *kernel)
{
    int threads = 0, shared_bytes = 0;
    if (!CK_CU(rt, NULL, cuModuleGetFunction, &kernel->handle, module, step->kernel) ||
        !CK_CU(rt, NULL, cuFuncGetAttribute, &threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
               kernel->handle) ||
        !CK_CU(rt, NULL, cuFuncGetAttribute, &shared_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
               kernel->handle))
        return false;
    kernel->work_group = (size_t)threads;
    kernel->local_memory = (size_t)shared_bytes;
    return true;
}

static bool build(ck_runtime *rt, ck_variant *variant, const char *options)
{
    (void)options; /* the workstation compiled the module */
    if (!CK_CU(rt, NULL, cuModuleLoadData, &variant->module, rt->code))
        return false;
    for (int i = 0; i < rt->program->step_count; i++) {
        const ck_step *step = &rt->program->steps[i];
        ck_set_step(rt, i);
        if (step->kernel && !find_kernel(rt, variant->module, step, &variant->kernels[i]))
            return false;
    }
    return true;
}

static void discard(ck_runtime *rt, ck_variant *variant)
{
    (void)rt;
    if (variant->module)
        cuModuleUnload(variant->module);
}

/* What need not be looked at again until the launch is planned anew. */
static bool admit(ck_runtime *rt, ck_kernel *kernel, const ck_step *step, const ck_launch *launch)
{
    const ck_cu *cu = ck_cu_of(rt);
    for (int axis = 0; axis < 3; axis++)
        if (launch->global[axis] / launch->local[axis] > (size_t)cu->largest_grid[axis])
            return ck_fail(rt, CROSSKERN_UNSUPPORTED,
                           "it has %zu work-groups along axis %d, and CUDA allows %d\n"
                           "hint: put the largest size first in 'global'",
                           launch->global[axis] / launch->local[axis], axis, cu->largest_grid[axis]);
    if (step->cooperative && !cu->cooperates)
        return ck_fail(rt, CROSSKERN_UNSUPPORTED, "%s has no cooperative launches", rt->device.name);
    if (launch->local_bytes + kernel->local_memory > (size_t)cu->default_shared_bytes &&
        !CK_CU(rt, NULL, cuFuncSetAttribute, kernel->handle,
               CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
               (int)(rt->device.local_memory - kernel->local_memory)))
        return false;
    kernel->epoch = rt->epoch;
    return true;
}

static bool launch_kernel(ck_runtime *rt, ck_kernel *kernel, const ck_step *step,
                          const ck_launch *launch)
{
    void *arguments[CK_MOST_ARGUMENTS + 1], **next = arguments;
    if (!kernel->epoch && !admit(rt, kernel, step, launch))
        return false;
    for (int i = 0; i < step->arg_count; i++) {
        size_t size;
        if (step->args[i].kind == CK_ARG_TEXTURE) {
            ck_slot *image = &rt->slots[launch->args[i].index];
            if (!ck_cu_update_texture(rt, image))
                return false;
            *next++ = &image->helper;
        } else if (step->args[i].kind != CK_ARG_LOCAL) {
            *next++ = ck_argument_value(rt, &step->args[i], &launch->args[i], &size);
        }
    }
    *next = NULL;
    unsigned grid[3], block[3], shared_bytes = (unsigned)launch->local_bytes;
    for (int axis = 0; axis < 3; axis++) {
        block[axis] = (unsigned)launch->local[axis];
        grid[axis] = (unsigned)launch->global[axis] / block[axis];
    }
    void *stream = ck_cu_of(rt)->stream;
    if (step->cooperative)
        return CK_CU(rt, NULL, cuLaunchCooperativeKernel, kernel->handle, grid[0], grid[1], grid[2],
                     block[0], block[1], block[2], shared_bytes, stream, arguments);
    return CK_CU(rt, NULL, cuLaunchKernel, kernel->handle, grid[0], grid[1], grid[2], block[0],
                 block[1], block[2], shared_bytes, stream, arguments, NULL);
}

static bool record(ck_runtime *rt, void **event)
{
    return (*event || CK_CU(rt, NULL, cuEventCreate, event, 0)) &&
           CK_CU(rt, NULL, cuEventRecord, *event, ck_cu_of(rt)->stream);
}

/* CUDA times only the device's side. A command is queued when the CPU hands it over. */
static bool mark_start(ck_runtime *rt, ck_mark *mark)
{
    ck_cu *cu = ck_cu_of(rt);
    if (!rt->timing)
        return true;
    if (!rt->mark_count && !rt->event_count) {
        if (!record(rt, &cu->origin))
            return false;
        cu->origin_time = ck_now();
    }
    mark->event.queued = mark->event.submitted = ck_now();
    return record(rt, &mark->start);
}

static bool mark_end(ck_runtime *rt, ck_mark *mark)
{
    return record(rt, &mark->end);
}

static bool await(ck_runtime *rt, ck_mark *mark)
{
    const ck_cu *cu = ck_cu_of(rt);
    float wait_ms, run_ms;
    if (!CK_CU(rt, NULL, cuEventSynchronize, mark->end))
        return false;
    if (!rt->timing)
        return true;
    if (!CK_CU(rt, NULL, cuEventElapsedTime, &wait_ms, cu->origin, mark->start) ||
        !CK_CU(rt, NULL, cuEventElapsedTime, &run_ms, mark->start, mark->end))
        return false;
    mark->event.started = cu->origin_time + (uint64_t)((double)wait_ms * 1e6);
    mark->event.ended = mark->event.started + (uint64_t)((double)run_ms * 1e6);
    return true;
}

static bool finish(ck_runtime *rt)
{
    return CK_CU(rt, NULL, cuStreamSynchronize, ck_cu_of(rt)->stream);
}

const ck_backend ck_cuda = {
    .name = "CUDA",
    .faults_spread = true,
    .open = ck_cu_open,
    .close = ck_cu_close,
    .enter = ck_cu_enter,
    .leave = ck_cu_leave,
    .build = build,
    .discard = discard,
    .launch = launch_kernel,
    .allocate = ck_cu_allocate,
    .release = ck_cu_release,
    .stage = ck_cu_stage,
    .check_lent = ck_cu_check_lent,
    .write = ck_cu_write,
    .read = ck_cu_read,
    .fill = ck_cu_fill,
    .map = ck_cu_map,
    .unmap = ck_cu_unmap,
    .finish = finish,
    .mark_start = mark_start,
    .mark_end = mark_end,
    .await = await,
};
