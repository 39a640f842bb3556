/* The rest of OpenCL 1.1: checked against the limits, or passed straight to PoCL. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "standin.h"

typedef void(CL_CALLBACK *context_callback)(const char *, const void *, size_t, void *);
typedef void(CL_CALLBACK *program_callback)(cl_program, void *);
typedef void(CL_CALLBACK *memory_callback)(cl_mem, void *);
typedef void(CL_CALLBACK *event_callback)(cl_event, cl_int, void *);

/* Makes an ICD loader bring this object's calls to us. */
static void *ours(void *object)
{
    if (object)
        *(const cl_icd_dispatch **)object = &dispatch;
    return object;
}

static void *refuse(cl_int code, cl_int *error)
{
    if (error)
        *error = code;
    return NULL;
}

#define DEVICE_ANSWER answer(&our_device, sizeof our_device, room, out, size)

cl_context clCreateContext(const cl_context_properties *properties, cl_uint count,
                           const cl_device_id *devices, context_callback notify, void *data, cl_int *error)
{
    (void)properties;
    trouble(__func__);
    if (count != 1 || !devices || *devices != our_device)
        return refuse(CL_INVALID_DEVICE, error);
    return ours(pocl->clCreateContext(NULL, 1, &pocl_device, notify, data, error));
}

cl_context clCreateContextFromType(const cl_context_properties *properties, cl_device_type type,
                                   context_callback notify, void *data, cl_int *error)
{
    cl_device_id device;
    cl_int code = clGetDeviceIDs(NULL, type, 1, &device, NULL);
    return code ? refuse(code, error) : clCreateContext(properties, 1, &device, notify, data, error);
}

cl_int clGetContextInfo(cl_context context, cl_context_info name, size_t room, void *out, size_t *size)
{
    return name == CL_CONTEXT_DEVICES ? DEVICE_ANSWER : pocl->clGetContextInfo(context, name, room, out, size);
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device,
                                      cl_command_queue_properties properties, cl_int *error)
{
    if (device != our_device)
        return refuse(CL_INVALID_DEVICE, error);
    return ours(pocl->clCreateCommandQueue(context, pocl_device, properties, error));
}

cl_int clGetCommandQueueInfo(cl_command_queue queue, cl_command_queue_info name, size_t room, void *out,
                             size_t *size)
{
    return name == CL_QUEUE_DEVICE ? DEVICE_ANSWER : pocl->clGetCommandQueueInfo(queue, name, room, out, size);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *error)
{
    if (flags >= CL_MEM_COPY_HOST_PTR << 1) /* CL_MEM_HOST_READ_ONLY and its kin came with 1.2 */
        return refuse(CL_INVALID_VALUE, error);
    if (size > MOST_ALLOCATION)
        return refuse(CL_INVALID_BUFFER_SIZE, error);
    return pocl->clCreateBuffer(context, flags, size, host, error);
}

void *clEnqueueMapBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, cl_map_flags flags,
                         size_t offset, size_t size, cl_uint waits, const cl_event *after, cl_event *event,
                         cl_int *error)
{
    if (flags > (CL_MAP_READ | CL_MAP_WRITE)) /* and so did CL_MAP_WRITE_INVALIDATE_REGION */
        return refuse(CL_INVALID_VALUE, error);
    return pocl->clEnqueueMapBuffer(queue, buffer, blocking, flags, offset, size, waits, after, event, error);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **texts,
                                     const size_t *lengths, cl_int *error)
{
    return ours(pocl->clCreateProgramWithSource(context, count, texts, lengths, error));
}

cl_program clCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id *devices,
                                     const size_t *lengths, const unsigned char **binaries, cl_int *status,
                                     cl_int *error)
{
    if (count != 1 || !devices || *devices != our_device)
        return refuse(CL_INVALID_DEVICE, error);
    return ours(pocl->clCreateProgramWithBinary(context, 1, &pocl_device, lengths, binaries, status, error));
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
                      program_callback notify, void *data)
{
    trouble(__func__);
    if (count && *devices != our_device)
        return CL_INVALID_DEVICE;
    if (!MALI_COMPILER)
        return CL_COMPILER_NOT_AVAILABLE;
    const char *language = options ? strstr(options, "-cl-std=") : NULL;
    if (language && strncmp(language, "-cl-std=CL1.1", 13))
        return CL_INVALID_BUILD_OPTIONS;
    char *all;
    if (asprintf(&all, "%s%s", options ? options : "", language ? "" : " -cl-std=CL1.1") < 0)
        return CL_OUT_OF_HOST_MEMORY;
    cl_int code = pocl->clBuildProgram(program, 1, &pocl_device, all, notify, data);
    free(all);
    return code;
}

cl_int clGetProgramInfo(cl_program program, cl_program_info name, size_t room, void *out, size_t *size)
{
    if (name > CL_PROGRAM_BINARIES)
        return CL_INVALID_VALUE;
    return name == CL_PROGRAM_DEVICES ? DEVICE_ANSWER : pocl->clGetProgramInfo(program, name, room, out, size);
}

cl_int clGetProgramBuildInfo(cl_program program, cl_device_id device, cl_program_build_info name, size_t room,
                             void *out, size_t *size)
{
    if (device != our_device)
        return CL_INVALID_DEVICE;
    return pocl->clGetProgramBuildInfo(program, pocl_device, name, room, out, size);
}

cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *error)
{
    return ours(pocl->clCreateKernel(program, name, error));
}

cl_int clCreateKernelsInProgram(cl_program program, cl_uint room, cl_kernel *kernels, cl_uint *count_out)
{
    cl_uint count = 0;
    cl_int code = pocl->clCreateKernelsInProgram(program, room, kernels, &count);
    for (cl_uint i = 0; !code && kernels && i < count; i++)
        ours(kernels[i]);
    if (count_out)
        *count_out = count;
    return code;
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name,
                                size_t room, void *out, size_t *size)
{
    if (device && device != our_device)
        return CL_INVALID_DEVICE;
    if (name == CL_KERNEL_WORK_GROUP_SIZE)
        return answer(&(size_t){MALI_KERNEL_GROUP}, sizeof(size_t), room, out, size);
    if (name == CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE)
        return answer(&(size_t){4}, sizeof(size_t), room, out, size);
    return pocl->clGetKernelWorkGroupInfo(kernel, pocl_device, name, room, out, size);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                              const size_t *offset, const size_t *global, const size_t *local, cl_uint waits,
                              const cl_event *after, cl_event *event)
{
    trouble(__func__);
    if (dimensions < 1 || dimensions > COUNT(most_items))
        return CL_INVALID_WORK_DIMENSION;
    size_t group = 1;
    for (cl_uint i = 0; i < dimensions; i++) {
        if (!global || !global[i])
            return CL_INVALID_GLOBAL_WORK_SIZE;
        if (local && local[i] > most_items[i])
            return CL_INVALID_WORK_ITEM_SIZE;
        if (local && (!local[i] || global[i] % local[i]))
            return CL_INVALID_WORK_GROUP_SIZE;
        group *= local ? local[i] : 1;
    }
    if (group > MOST_GROUP)
        return CL_INVALID_WORK_GROUP_SIZE;
    cl_ulong memory = 0;
    pocl->clGetKernelWorkGroupInfo(kernel, pocl_device, CL_KERNEL_LOCAL_MEM_SIZE, sizeof memory, &memory, NULL);
    if (group > MALI_KERNEL_GROUP || memory > LOCAL_MEMORY)
        return CL_OUT_OF_RESOURCES;
    return pocl->clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, waits, after, event);
}

cl_int clUnloadCompiler(void) { return CL_SUCCESS; }

/* Parameter lists that many calls share, each with its arguments. */
#define INFO(type) (type a, cl_uint b, size_t c, void *d, size_t *e), (a, b, c, d, e)
#define ONE(type) (type a), (a)
#define QUEUED(...) (cl_command_queue q, __VA_ARGS__, cl_uint x, const cl_event *y, cl_event *z)
#define WITH(...) (q, __VA_ARGS__, x, y, z)
#define AT const size_t *
#define PITCHES size_t p1, size_t p2, size_t p3, size_t p4

#define DEFINE(type, name, parameters, arguments)                                                  \
    type name parameters                                                                           \
    {                                                                                              \
        trouble(#name);                                                                            \
        return pocl->name arguments;                                                               \
    }
#define PASSED(...) DEFINE(__VA_ARGS__)
#include "passed.inc"
#undef PASSED

/* Later versions' entries stay empty, so calling one crashes, as it does on the real driver. */
#define ENTRY(name) .name = name
#define PASSED(type, name, ...) ENTRY(name),
const cl_icd_dispatch dispatch = {
    ENTRY(clGetPlatformIDs), ENTRY(clGetPlatformInfo), ENTRY(clGetDeviceIDs), ENTRY(clGetDeviceInfo),
    ENTRY(clGetExtensionFunctionAddress), ENTRY(clCreateContext), ENTRY(clCreateContextFromType),
    ENTRY(clGetContextInfo), ENTRY(clCreateCommandQueue), ENTRY(clGetCommandQueueInfo),
    ENTRY(clCreateBuffer), ENTRY(clEnqueueMapBuffer), ENTRY(clCreateProgramWithSource),
    ENTRY(clCreateProgramWithBinary), ENTRY(clBuildProgram), ENTRY(clGetProgramInfo),
    ENTRY(clGetProgramBuildInfo), ENTRY(clCreateKernel), ENTRY(clCreateKernelsInProgram),
    ENTRY(clGetKernelWorkGroupInfo), ENTRY(clEnqueueNDRangeKernel), ENTRY(clUnloadCompiler),
#include "passed.inc"
};
