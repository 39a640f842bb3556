/* Says on standard error how each OpenCL program is made. Link with --wrap for both calls. */
#include <CL/cl.h>
#include <stdio.h>

__typeof__(clCreateProgramWithSource) __real_clCreateProgramWithSource;
__typeof__(clCreateProgramWithBinary) __real_clCreateProgramWithBinary;

cl_program __wrap_clCreateProgramWithSource(cl_context context, cl_uint count, const char **texts,
                                            const size_t *sizes, cl_int *code)
{
    fputs("source\n", stderr);
    return __real_clCreateProgramWithSource(context, count, texts, sizes, code);
}

cl_program __wrap_clCreateProgramWithBinary(cl_context context, cl_uint count,
                                            const cl_device_id *devices, const size_t *sizes,
                                            const unsigned char **binaries, cl_int *states,
                                            cl_int *code)
{
    fputs("binary\n", stderr);
    return __real_clCreateProgramWithBinary(context, count, devices, sizes, binaries, states, code);
}
