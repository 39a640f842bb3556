// A hand-written OpenCL host whose kernel writes past the end of its buffer.
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

static const char *source = "__kernel void fill(__global int *values) {\n"
                            "    values[get_global_id(0)] = 1;\n" // the mistake
                            "}\n";

int main(void)
{
    cl_platform_id platform;
    cl_device_id device;
    size_t items = 8;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 1, &device, "", NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, "fill", NULL);
    cl_mem values = clCreateBuffer(context, CL_MEM_READ_WRITE, 7 * sizeof(cl_int), NULL, NULL);
    clSetKernelArg(kernel, 0, sizeof values, &values);
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL);
    return clFinish(queue) != CL_SUCCESS;
}
