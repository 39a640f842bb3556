/* The application's own OpenCL context, queue and buffers. */
#include <CL/cl.h>

static cl_context context;
static cl_command_queue queue;
static cl_event gate;
static cl_mem owned[16];
static int owned_count;

static void own_open(crosskern_options *options)
{
    cl_platform_id platforms[8];
    cl_device_id device = NULL;
    cl_uint listed;
    CHECK(clGetPlatformIDs(8, platforms, &listed) == CL_SUCCESS);
    for (cl_uint i = 0; i < listed && !device; i++)
        clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_GPU, 1, &device, NULL);
    if (!device)
        clGetDeviceIDs(platforms[0], CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    CHECK(context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL));
    CHECK(options->queue = queue = clCreateCommandQueue(context, device, 0, NULL));
}

static void *own_buffer(void *content, size_t size)
{
    return owned[owned_count++] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size, content, NULL);
}

static void own_read(void *buffer, void *place, size_t size)
{
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, size, place, 0, NULL, NULL) == CL_SUCCESS);
}

static void own_hold(void)
{
    static char sink;
    CHECK(gate = clCreateUserEvent(context, NULL));
    CHECK(clEnqueueReadBuffer(queue, *owned, CL_FALSE, 0, 1, &sink, 1, &gate, NULL) == CL_SUCCESS);
}

static void own_let_go(void)
{
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE) == CL_SUCCESS);
    clReleaseEvent(gate);
}

static void own_close(void)
{
    while (owned_count)
        clReleaseMemObject(owned[--owned_count]);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
}
