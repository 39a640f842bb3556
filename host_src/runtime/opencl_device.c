/* Finding an OpenCL device, or taking the caller's. */
#include "opencl.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "opencl_errors.h"

#define ASK(rt, id, what, place) CK_CL(rt, NULL, clGetDeviceInfo, id, what, sizeof *(place), place, NULL)

/* A property of any length, with a zero after it. The caller frees it. */
static void *ask_whole(ck_runtime *rt, cl_device_id id, cl_device_info what)
{
    size_t size = 0;
    if (!CK_CL(rt, NULL, clGetDeviceInfo, id, what, 0, NULL, &size))
        return NULL;
    void *answer = ck_allocate(rt, size + 3 * sizeof(size_t), 1);
    if (answer && size && !CK_CL(rt, NULL, clGetDeviceInfo, id, what, size, answer, NULL)) {
        free(answer);
        return NULL;
    }
    return answer;
}

static bool ask_text(ck_runtime *rt, cl_device_id id, cl_device_info what, char *text, size_t size)
{
    char *whole = ask_whole(rt, id, what);
    if (!whole)
        return false;
    snprintf(text, size, "%s", whole);
    free(whole);
    return true;
}

static bool identify(ck_runtime *rt, cl_device_id id, ck_device *device)
{
    cl_device_type type = 0;
    bool known = ASK(rt, id, CL_DEVICE_TYPE, &type) &&
                 ask_text(rt, id, CL_DEVICE_NAME, device->name, sizeof device->name);
    device->is_gpu = type & CL_DEVICE_TYPE_GPU;
    return known;
}

/* Some drivers list a GPU only when asked for one, and others only among all devices. */
static int add_devices(cl_platform_id platform, cl_device_id *ids, int count)
{
    const cl_device_type types[] = {CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_GPU};
    for (int t = 0; t < CK_COUNT(types); t++) {
        cl_device_id found[CK_MOST_DEVICES];
        cl_uint listed = 0;
        if (clGetDeviceIDs(platform, types[t], CK_MOST_DEVICES, found, &listed) != CL_SUCCESS)
            continue;
        for (cl_uint i = 0; i < listed && i < CK_MOST_DEVICES && count < CK_MOST_DEVICES; i++) {
            int seen = 0;
            while (seen < count && ids[seen] != found[i])
                seen++;
            if (seen == count)
                ids[count++] = found[i];
        }
    }
    return count;
}

static int list_devices(ck_runtime *rt, cl_device_id *ids)
{
    cl_platform_id platforms[CK_MOST_DEVICES];
    cl_uint listed = 0;
    int count = 0;
    cl_int code = clGetPlatformIDs(CK_MOST_DEVICES, platforms, &listed);
    if (code != CL_SUCCESS || !listed)
        return ck_fail(rt, CROSSKERN_NO_DEVICE,
                       "no OpenCL platform was found: clGetPlatformIDs gave %s (%d)\n"
                       "hint: the driver is missing or not registered; crosskern's doctor says why",
                       ck_cl_error_name(code), (int)code);
    for (cl_uint i = 0; i < listed && i < CK_MOST_DEVICES; i++)
        count = add_devices(platforms[i], ids, count);
    if (!count)
        ck_fail(rt, CROSSKERN_NO_DEVICE,
                "the OpenCL driver found no device: CL_DEVICE_NOT_FOUND\n"
                "hint: it may be unable to open the GPU; crosskern's doctor says why");
    return count;
}

static int list_devices_of(ck_runtime *rt, cl_context context, cl_device_id *ids)
{
    size_t size = 0;
    if (!CK_CL(rt, NULL, clGetContextInfo, context, CL_CONTEXT_DEVICES,
               CK_MOST_DEVICES * sizeof *ids, ids, &size))
        return 0;
    return (int)(size / sizeof *ids);
}

static bool choose(ck_runtime *rt, const crosskern_options *options)
{
    cl_device_id ids[CK_MOST_DEVICES];
    crosskern_options wishes = *options;
    wishes.allow_cpu |= options->context != NULL;
    int count = options->context ? list_devices_of(rt, options->context, ids) : list_devices(rt, ids);
    ck_device *devices = count ? ck_allocate(rt, (size_t)count, sizeof *devices) : NULL;
    bool known = devices != NULL;
    for (int i = 0; known && i < count; i++)
        known = identify(rt, ids[i], &devices[i]);
    int index = known ? ck_choose_device(rt, &wishes, devices, count) : -1;
    free(devices);
    if (index >= 0)
        ck_cl_of(rt)->device = ids[index];
    return index >= 0;
}

static bool make_queue(ck_runtime *rt, const crosskern_options *options)
{
    ck_cl *cl = ck_cl_of(rt);
    cl_platform_id platform;
    cl_int code;
    if (options->context) {
        if (!CK_CL(rt, NULL, clRetainContext, options->context))
            return false;
        cl->context = options->context;
    } else {
        if (!ASK(rt, cl->device, CL_DEVICE_PLATFORM, &platform))
            return false;
        const cl_context_properties on[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
        cl->context = clCreateContext(on, 1, &cl->device, NULL, NULL, &code);
        if (!ck_cl_check(rt, code, "clCreateContext", NULL))
            return false;
    }
    cl->queue = clCreateCommandQueue(cl->context, cl->device,
                                     options->timing ? CL_QUEUE_PROFILING_ENABLE : 0, &code);
    return ck_cl_check(rt, code, "clCreateCommandQueue", NULL);
}

static bool take_queue(ck_runtime *rt, const crosskern_options *options)
{
    ck_cl *cl = ck_cl_of(rt);
    cl_command_queue queue = options->queue;
    cl_command_queue_properties has;
    cl_context context;
    if (!CK_CL(rt, NULL, clGetCommandQueueInfo, queue, CL_QUEUE_CONTEXT, sizeof context, &context,
               NULL) ||
        !CK_CL(rt, NULL, clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE, sizeof cl->device,
               &cl->device, NULL) ||
        !CK_CL(rt, NULL, clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES, sizeof has, &has, NULL))
        return false;
    if (options->context && options->context != context)
        return ck_fail(rt, CROSSKERN_BAD_ARGUMENT, "the queue belongs to another context");
    if (has & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        return ck_fail(rt, CROSSKERN_BAD_ARGUMENT,
                       "the queue runs commands out of order\nhint: pass an in-order queue");
    if (options->timing && !(has & CL_QUEUE_PROFILING_ENABLE))
        return ck_fail(rt, CROSSKERN_BAD_ARGUMENT,
                       "timing needs a queue that was made with CL_QUEUE_PROFILING_ENABLE");
    if (!CK_CL(rt, NULL, clRetainContext, context))
        return false;
    cl->context = context;
    if (!CK_CL(rt, NULL, clRetainCommandQueue, queue))
        return false;
    cl->queue = queue;
    return true;
}

static bool describe(ck_runtime *rt)
{
    cl_device_id id = ck_cl_of(rt)->device;
    ck_device *device = &rt->device;
    cl_ulong local_memory;
    cl_uint alignment_bits;
    cl_bool unified = CL_FALSE;
    if (!identify(rt, id, device) ||
        !ask_text(rt, id, CL_DRIVER_VERSION, device->driver, sizeof device->driver) ||
        !ASK(rt, id, CL_DEVICE_MAX_COMPUTE_UNITS, &device->compute_units) ||
        !ASK(rt, id, CL_DEVICE_GLOBAL_MEM_SIZE, &device->memory) ||
        !ASK(rt, id, CL_DEVICE_MAX_MEM_ALLOC_SIZE, &device->largest_buffer) ||
        !ASK(rt, id, CL_DEVICE_LOCAL_MEM_SIZE, &local_memory) ||
        !ASK(rt, id, CL_DEVICE_MEM_BASE_ADDR_ALIGN, &alignment_bits))
        return false;
    /* OpenCL 2.0 deprecates this question. With no answer, transfers are staged. */
    clGetDeviceInfo(id, CL_DEVICE_HOST_UNIFIED_MEMORY, sizeof unified, &unified, NULL);
    device->shares_memory = unified;
    device->local_memory = (size_t)local_memory;
    device->alignment = alignment_bits / 8;
    size_t *work_items = ask_whole(rt, id, CL_DEVICE_MAX_WORK_ITEM_SIZES);
    if (work_items)
        memcpy(device->work_items, work_items, sizeof device->work_items);
    free(work_items);
    return rt->status == CROSSKERN_OK;
}

static bool check_version(ck_runtime *rt)
{
    const ck_board *board = &rt->program->board;
    const char *names[] = {rt->device.name, rt->device.driver, NULL};
    ck_cl *cl = ck_cl_of(rt);
    int major = 0, minor = 0;
    char *version = ask_whole(rt, cl->device, CL_DEVICE_VERSION);
    if (!(names[2] = version))
        return false;
    /* Mali names its driver's release only in the device's version. */
    for (int i = 0; i < CK_COUNT(names); i++)
        cl->driver_key = ck_hash(cl->driver_key, names[i], strlen(names[i]));
    if (sscanf(version, "OpenCL %1d.%1d", &major, &minor) == 2 &&
        major * 100 + minor * 10 < board->api_version)
        ck_fail(rt, CROSSKERN_UNSUPPORTED,
                "%s has OpenCL %d.%d, and the board's profile builds for %d.%d\n"
                "hint: set version = \"%d.%d\" under [opencl] in the profile", rt->device.name,
                major, minor, board->api_version / 100, board->api_version / 10 % 10,
                major, minor);
    free(version);
    return rt->status == CROSSKERN_OK;
}

static bool check_extensions(ck_runtime *rt)
{
    char wanted[256];
    int length;
    const char *next = rt->program->extensions;
    char *present = next ? ask_whole(rt, ck_cl_of(rt)->device, CL_DEVICE_EXTENSIONS) : NULL;
    for (; present && sscanf(next, "%255s%n", wanted, &length) == 1; next += length)
        if (!ck_mentions(present, strlen(present), wanted))
            ck_fail(rt, CROSSKERN_UNSUPPORTED,
                    "%s requires the extension %s, which %s does not have\n"
                    "hint: run it on a device that has, or write the kernel without it",
                    rt->program->name, wanted, rt->device.name);
    free(present);
    return rt->status == CROSSKERN_OK;
}

bool ck_cl_open(ck_runtime *rt, const crosskern_options *options)
{
    return (rt->api = ck_allocate(rt, 1, sizeof(ck_cl))) &&
           (options->queue ? take_queue(rt, options) : choose(rt, options)) && describe(rt) &&
           check_version(rt) && check_extensions(rt) && (options->queue || make_queue(rt, options));
}

void ck_cl_close(ck_runtime *rt)
{
    ck_cl *cl = ck_cl_of(rt);
    if (cl->queue) {
        clFinish(cl->queue);
        clReleaseCommandQueue(cl->queue);
    }
    if (cl->context)
        clReleaseContext(cl->context);
    free(cl);
}
