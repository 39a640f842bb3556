/* The OpenCL backend: its table, its events and its errors. */
#include "opencl.h"

#include "opencl_errors.h"

bool ck_cl_check(ck_runtime *rt, cl_int code, const char *call, const ck_slot *subject)
{
    crosskern_status status = CROSSKERN_DEVICE_FAILED;
    const char *hint = NULL;
    if (code == CL_SUCCESS)
        return true;
    if (rt->status != CROSSKERN_OK)
        return false;
    switch (code) {
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_OUT_OF_HOST_MEMORY:
    case CL_INVALID_BUFFER_SIZE:
        status = CROSSKERN_NO_MEMORY;
        hint = "there is too little memory: work on smaller pieces";
        break;
    case CL_OUT_OF_RESOURCES:
        hint = "drivers say this of an access out of bounds, of a kernel that ran too long and of "
               "a work-group that needs too many registers; crosskern's check finds the first";
        break;
    case CL_INVALID_ARG_INDEX:
    case CL_INVALID_ARG_SIZE:
    case CL_INVALID_ARG_VALUE:
    case CL_INVALID_KERNEL_ARGS:
    case CL_INVALID_MEM_OBJECT:
    case CL_INVALID_SAMPLER:
        status = CROSSKERN_BAD_ARGUMENT;
        hint = "the step's 'args' must match the kernel's parameters in order and type";
        break;
    case CL_INVALID_WORK_GROUP_SIZE:
    case CL_INVALID_WORK_ITEM_SIZE:
    case CL_INVALID_GLOBAL_WORK_SIZE:
    case CL_INVALID_IMAGE_SIZE:
    case CL_INVALID_IMAGE_FORMAT_DESCRIPTOR:
    case CL_IMAGE_FORMAT_NOT_SUPPORTED:
        status = CROSSKERN_UNSUPPORTED;
        break;
    }
    ck_fail(rt, status, "%s failed with %s (%d)", call, ck_cl_error_name(code), (int)code);
    if (subject)
        ck_fail_more(rt, " for '%s', of %zu bytes", subject->buffer->name, subject->bytes);
    if (hint)
        ck_fail_more(rt, "\nhint: %s", hint);
    return false;
}

/* A mark keeps the events of its first and its last command. */
cl_event *ck_cl_event(ck_runtime *rt)
{
    ck_mark *mark = rt->mark;
    if (!mark)
        return NULL;
    if (!mark->start)
        mark->start = mark->end;
    else if (mark->end)
        clReleaseEvent(mark->end);
    mark->end = NULL;
    return (cl_event *)&mark->end;
}

static bool read_time(ck_runtime *rt, cl_event event, cl_profiling_info which, uint64_t *time)
{
    return CK_CL(rt, NULL, clGetEventProfilingInfo, event, which, sizeof *time, time, NULL);
}

static bool await_event(ck_runtime *rt, cl_event first, cl_event last, crosskern_event *times)
{
    cl_int code = clWaitForEvents(1, &last), outcome;
    if (code == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST &&
        clGetEventInfo(last, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof outcome, &outcome, NULL) ==
            CL_SUCCESS && outcome < 0)
        code = outcome;
    return ck_cl_check(rt, code, "running it on the device", NULL) &&
           (!rt->timing || (read_time(rt, first, CL_PROFILING_COMMAND_QUEUED, &times->queued) &&
                            read_time(rt, first, CL_PROFILING_COMMAND_SUBMIT, &times->submitted) &&
                            read_time(rt, first, CL_PROFILING_COMMAND_START, &times->started) &&
                            read_time(rt, last, CL_PROFILING_COMMAND_END, &times->ended)));
}

static bool await(ck_runtime *rt, ck_mark *mark)
{
    cl_event first = mark->start, last = mark->end;
    bool fine = !last || await_event(rt, first ? first : last, last, &mark->event);
    if (first)
        clReleaseEvent(first);
    if (last)
        clReleaseEvent(last);
    mark->start = mark->end = NULL;
    return fine;
}

static bool flush(ck_runtime *rt)
{
    return CK_CL(rt, NULL, clFlush, ck_cl_of(rt)->queue);
}

static bool finish(ck_runtime *rt)
{
    return CK_CL(rt, NULL, clFinish, ck_cl_of(rt)->queue);
}

const ck_backend ck_opencl = {
    .name = "OpenCL",
    .compiles = true,
    .open = ck_cl_open,
    .close = ck_cl_close,
    .build = ck_cl_build,
    .discard = ck_cl_discard,
    .launch = ck_cl_launch,
    .allocate = ck_cl_allocate,
    .release = ck_cl_release,
    .stage = ck_cl_stage,
    .check_lent = ck_cl_check_lent,
    .write = ck_cl_write,
    .read = ck_cl_read,
    .fill = ck_cl_fill,
    .map = ck_cl_map,
    .unmap = ck_cl_unmap,
    .flush = flush,
    .finish = finish,
    .await = await,
};
