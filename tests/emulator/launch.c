/* Usage: launch GROUP_X GROUP_Y LOCAL_BYTES. Prints the GPU's name, the launch's status and a result. */
#define CL_TARGET_OPENCL_VERSION 110
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

static const char *source = "kernel void twice(global int *a, local int *spare) { a[get_global_id(0)] *= 2; }";

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    cl_platform_id platform;
    cl_device_id device;
    cl_int status = clGetPlatformIDs(1, &platform, NULL);
    if (status || (status = clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &device, NULL))) {
        printf("\nno GPU %d\n", status);
        return 0;
    }
    char name[100];
    int values[1024] = {21};
    size_t group[2] = {atoi(argv[1]), atoi(argv[2])};
    clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    if (clBuildProgram(program, 1, &device, NULL, NULL, NULL))
        return 3;
    cl_kernel kernel = clCreateKernel(program, "twice", NULL);
    clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
    clSetKernelArg(kernel, 1, atoi(argv[3]), NULL);
    status = clEnqueueNDRangeKernel(queue, kernel, 2, NULL, group, group, 0, NULL, NULL);
    clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL);
    printf("\n%s %d %d\n", name, status, values[0]);
    clReleaseKernel(kernel);
    clReleaseProgram(program);
    clReleaseMemObject(buffer);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    return 0;
}
