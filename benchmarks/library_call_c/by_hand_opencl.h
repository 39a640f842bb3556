/* The least that an OpenCL host must do. Arguments are set only when they change. */
#include <CL/cl.h>

static cl_command_queue queue;
static cl_kernel kernels[2]; /* on `device`, and on `shared` */
static cl_mem shared[3];
static float *views[3];
static cl_bool unified;

static void *hand_open(const char *code)
{
    cl_platform_id platforms[8];
    cl_device_id id = NULL;
    cl_uint listed;
    MUST(!clGetPlatformIDs(8, platforms, &listed));
    for (cl_uint i = 0; i < listed && !id; i++)
        clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_GPU, 1, &id, NULL);
    MUST(id || !clGetDeviceIDs(platforms[0], CL_DEVICE_TYPE_ALL, 1, &id, NULL));
    MUST(!clGetDeviceInfo(id, CL_DEVICE_HOST_UNIFIED_MEMORY, sizeof unified, &unified, NULL));
    cl_context context = clCreateContext(NULL, 1, &id, NULL, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &code, NULL, NULL);
    MUST(!clBuildProgram(program, 1, &id, "-cl-std=CL1.2", NULL, NULL));
    for (int i = 0; i < 3; i++) {
        MUST(device[i] = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof *a * n, NULL, NULL));
        MUST(shared[i] = clCreateBuffer(context, CL_MEM_ALLOC_HOST_PTR, sizeof *a * n, NULL, NULL));
    }
    for (int k = 0; k < 2; k++) {
        MUST(kernels[k] = clCreateKernel(program, "vector_add", NULL));
        for (int i = 0; i < 3; i++)
            MUST(!clSetKernelArg(kernels[k], i, sizeof(cl_mem), k ? (void *)&shared[i] : &device[i]));
        MUST(!clSetKernelArg(kernels[k], 3, sizeof n, &n));
    }
    return queue = clCreateCommandQueue(context, id, 0, NULL);
}

static void hand_wait(void)
{
    MUST(!clFinish(queue));
}

static void launch(cl_kernel kernel)
{
    size_t local = GROUP, global = ((n + 3) / 4 + local - 1) / local * local;
    MUST(!clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global, &local, 0, NULL, NULL));
}

static void hand_enqueue(void)
{
    launch(kernels[0]);
}

static void through(float *left, float *right, float *sum)
{
    MUST(!clEnqueueWriteBuffer(queue, device[0], CL_FALSE, 0, sizeof *a * n, left, 0, NULL, NULL));
    MUST(!clEnqueueWriteBuffer(queue, device[1], CL_FALSE, 0, sizeof *a * n, right, 0, NULL, NULL));
    launch(kernels[0]);
    MUST(!clEnqueueReadBuffer(queue, device[2], CL_TRUE, 0, sizeof *a * n, sum, 0, NULL, NULL));
}

static void hand_plain(void)
{
    through(a, b, c);
}

static void map_all(void)
{
    for (int i = 0; i < 3; i++)
        MUST(views[i] = clEnqueueMapBuffer(queue, shared[i], i == 2, i == 2 ? CL_MAP_READ : CL_MAP_WRITE,
                                           0, sizeof *a * n, 0, NULL, NULL, NULL));
}

static void hand_map(void)
{
    map_all();
    memcpy(views[0], a, sizeof *a * n);
    memcpy(views[1], b, sizeof *b * n);
}

static void hand_mapped(void)
{
    if (!unified) {
        through(views[0], views[1], views[2]);
        return;
    }
    for (int i = 0; i < 3; i++)
        MUST(!clEnqueueUnmapMemObject(queue, shared[i], views[i], 0, NULL, NULL));
    launch(kernels[1]);
    map_all();
}
