/* Building and launching OpenCL kernels. */
#include "opencl.h"

#include <stdlib.h>

#include "opencl_errors.h"

enum { QUICK_BUILD_NS = 200 * 1000 * 1000 };

static bool report_log(ck_runtime *rt, cl_program program, cl_int code, const char *options)
{
    cl_device_id device = ck_cl_of(rt)->device;
    size_t size = 0;
    ck_fail(rt, CROSSKERN_BUILD_FAILED, "the kernels do not compile: %s (%d) with options '%s'",
            ck_cl_error_name(code), (int)code, options);
    if (clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size) != CL_SUCCESS)
        return false;
    char *log = calloc(size + 1, 1);
    if (log &&
        clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size, log, NULL) == CL_SUCCESS)
        ck_fail_more(rt, "\n%s", log);
    free(log);
    return false;
}

static bool compile(ck_runtime *rt, ck_variant *variant, const char *options)
{
    ck_cl *cl = ck_cl_of(rt);
    cl_int code;
    variant->module = clCreateProgramWithSource(cl->context, 1, &rt->code, &rt->code_size, &code);
    if (!ck_cl_check(rt, code, "clCreateProgramWithSource", NULL))
        return false;
    code = clBuildProgram(variant->module, 1, &cl->device, options, NULL, NULL);
    return code == CL_SUCCESS || report_log(rt, variant->module, code, options);
}

static bool load_cached(ck_runtime *rt, ck_variant *variant, const char *options, uint64_t key)
{
    ck_cl *cl = ck_cl_of(rt);
    size_t size;
    unsigned char *binary = ck_cache_load(rt->cache_folder, key, &size);
    if (!binary)
        return false;
    const unsigned char *binaries[] = {binary};
    variant->module =
        clCreateProgramWithBinary(cl->context, 1, &cl->device, &size, binaries, NULL, NULL);
    free(binary);
    return variant->module &&
           clBuildProgram(variant->module, 1, &cl->device, options, NULL, NULL) == CL_SUCCESS;
}

/* The queries fail for a caller's context of several devices, which then has no cache. */
static void store(ck_runtime *rt, cl_program program, uint64_t key)
{
    size_t size = 0;
    if (clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL) != CL_SUCCESS)
        return;
    unsigned char *binary = size ? calloc(size, 1) : NULL;
    if (binary &&
        clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL) == CL_SUCCESS)
        ck_cache_store(rt->cache_folder, key, binary, size);
    free(binary);
}

static bool create_kernel(ck_runtime *rt, cl_program program, const ck_step *step,
                          ck_kernel *kernel)
{
    cl_device_id device = ck_cl_of(rt)->device;
    cl_ulong local_memory = 0;
    cl_uint parameters = 0;
    cl_int code;
    cl_kernel made = kernel->handle = clCreateKernel(program, step->kernel, &code);
    if (code == CL_INVALID_KERNEL_NAME)
        return ck_fail(rt, CROSSKERN_BUILD_FAILED, "the compiled source has no such kernel");
    if (!ck_cl_check(rt, code, "clCreateKernel", NULL) ||
        !CK_CL(rt, NULL, clGetKernelInfo, made, CL_KERNEL_NUM_ARGS, sizeof parameters, &parameters,
               NULL) ||
        !CK_CL(rt, NULL, clGetKernelWorkGroupInfo, made, device, CL_KERNEL_WORK_GROUP_SIZE,
               sizeof kernel->work_group, &kernel->work_group, NULL) ||
        !CK_CL(rt, NULL, clGetKernelWorkGroupInfo, made, device, CL_KERNEL_COMPILE_WORK_GROUP_SIZE,
               sizeof kernel->required_group, kernel->required_group, NULL) ||
        !CK_CL(rt, NULL, clGetKernelWorkGroupInfo, made, device, CL_KERNEL_LOCAL_MEM_SIZE,
               sizeof local_memory, &local_memory, NULL))
        return false;
    kernel->local_memory = (size_t)local_memory;
    return parameters == (cl_uint)step->arg_count ||
           ck_fail(rt, CROSSKERN_BUILD_FAILED, "the kernel takes %u arguments, and 'args' has %d",
                   (unsigned)parameters, step->arg_count);
}

/* Each step has a kernel object of its own, so its arguments stay set between calls. */
static bool create_kernels(ck_runtime *rt, ck_variant *variant)
{
    for (int i = 0; i < rt->program->step_count; i++) {
        const ck_step *step = &rt->program->steps[i];
        ck_set_step(rt, i);
        if (step->kernel && !create_kernel(rt, variant->module, step, &variant->kernels[i]))
            return false;
    }
    ck_set_step(rt, CK_NO_STEP);
    return true;
}

bool ck_cl_build(ck_runtime *rt, ck_variant *variant, const char *options)
{
    uint64_t key = ck_hash(ck_cl_of(rt)->driver_key, &variant->key, sizeof variant->key);
    if (rt->cache_folder) {
        if (load_cached(rt, variant, options, key) && create_kernels(rt, variant))
            return true;
        ck_cl_discard(rt, variant);
        ck_clear_failure(rt);
    }
    uint64_t began = ck_now();
    if (!compile(rt, variant, options) || !create_kernels(rt, variant))
        return false;
    /* Mali compiles in clCreateKernel, so only now is the binary worth keeping. Asked for one,
     * PoCL compiles every kernel once more: on a CPU, wait for a build that shows this is cheap. */
    bool pays = rt->device.is_gpu || ck_now() - began < QUICK_BUILD_NS;
    if (rt->cache_folder && !rt->experimenting && pays)
        store(rt, variant->module, key);
    return true;
}

void ck_cl_discard(ck_runtime *rt, ck_variant *variant)
{
    for (int i = 0; i < rt->program->step_count; i++) {
        if (variant->kernels[i].handle)
            clReleaseKernel(variant->kernels[i].handle);
        variant->kernels[i].handle = NULL;
    }
    if (variant->module)
        clReleaseProgram(variant->module);
    variant->module = NULL;
}

static bool set_argument(ck_runtime *rt, cl_kernel kernel, const ck_step *step, int i,
                         const ck_passed *passed)
{
    size_t size;
    const void *value = ck_argument_value(rt, &step->args[i], passed, &size);
    cl_int code = clSetKernelArg(kernel, (cl_uint)i, size ? size : 1, value);
    if (ck_cl_check(rt, code, "clSetKernelArg", NULL))
        return true;
    ck_fail_more(rt, "\nargument %d, '%s', was passed as %zu bytes", i + 1, step->args[i].text, size);
    return false;
}

bool ck_cl_launch(ck_runtime *rt, ck_kernel *kernel, const ck_step *step, const ck_launch *launch)
{
    for (int i = 0; i < step->arg_count; i++) {
        const ck_passed *passed = &launch->args[i];
        uint64_t changed = step->args[i].kind == CK_ARG_BUFFER ? rt->slots[passed->index].changed
                                                               : rt->values_changed;
        if ((!kernel->epoch || changed > kernel->epoch) &&
            !set_argument(rt, kernel->handle, step, i, passed))
            return false;
    }
    kernel->epoch = rt->epoch;
    return CK_CL(rt, NULL, clEnqueueNDRangeKernel, ck_cl_of(rt)->queue, kernel->handle,
                 (cl_uint)launch->axes, NULL, launch->global, launch->local, 0, NULL,
                 ck_cl_event(rt));
}
