/* The four ways for an OpenCL host to wait, measured on this driver.
 *
 * Each way waits for the same kernel. The wake-up delay is how much later the host went on than
 * the kernel ended: the time that the host waited, less the event's time from queued to end.
 * CPU time is that of the waiting thread, and of the whole process with the driver's threads. */
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { ITEMS = 64, ROUNDS = 7, MOST_STATES = 8 };

static const char SOURCE[] =
    "__kernel void churn(__global uint *data, uint turns) {\n"
    "    uint x = data[get_global_id(0)];\n"
    "    for (uint i = 0; i < turns; i++)\n"
    "        x = (x ^ (x >> 7)) * 2654435761u + i;\n"
    "    data[get_global_id(0)] = x;\n"
    "}\n";

typedef struct {
    cl_command_queue queue, other_queue;
    cl_kernel kernel;
    cl_mem data;
    cl_uint turns;
} Gpu;

typedef struct {
    cl_int states[MOST_STATES];
    int count;
} Seen;

typedef void Way(Gpu *gpu, cl_event work, Seen *seen, cl_uint *read);

static void check(cl_int code, const char *what)
{
    if (code != CL_SUCCESS) {
        fprintf(stderr, "%s failed with OpenCL error %d\n", what, code);
        exit(1);
    }
}
#define CHECK(call) check(call, #call)

static double microseconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

static double between(cl_event event, cl_profiling_info from, cl_profiling_info to)
{
    cl_ulong first, last;
    CHECK(clGetEventProfilingInfo(event, from, sizeof first, &first, NULL));
    CHECK(clGetEventProfilingInfo(event, to, sizeof last, &last, NULL));
    return (double)(last - first) / 1e3;
}

static cl_int note(Seen *seen, cl_int state)
{
    check(state < 0 ? state : CL_SUCCESS, "the kernel");
    if (!seen->count || (seen->states[seen->count - 1] != state && seen->count < MOST_STATES))
        seen->states[seen->count++] = state;
    return state;
}

static cl_int look(cl_event event, Seen *seen)
{
    cl_int state;
    CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL));
    return note(seen, state);
}

static void by_polling(Gpu *gpu, cl_event work, Seen *seen, cl_uint *read)
{
    (void)read;
    CHECK(clFlush(gpu->queue)); /* without it the kernel need never start */
    while (look(work, seen) != CL_COMPLETE)
        ;
}

static struct {
    pthread_mutex_t lock;
    pthread_cond_t rung;
    cl_int state;
} bell = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, CL_QUEUED};

/* Runs on a thread of the driver's, where blocking OpenCL calls are not allowed. */
static void CL_CALLBACK ring(cl_event event, cl_int state, void *unused)
{
    (void)event, (void)unused;
    pthread_mutex_lock(&bell.lock);
    bell.state = state;
    pthread_cond_signal(&bell.rung);
    pthread_mutex_unlock(&bell.lock);
}

static void by_callback(Gpu *gpu, cl_event work, Seen *seen, cl_uint *read)
{
    (void)read;
    bell.state = CL_QUEUED;
    CHECK(clSetEventCallback(work, CL_COMPLETE, ring, NULL));
    CHECK(clFlush(gpu->queue));
    pthread_mutex_lock(&bell.lock);
    while (bell.state == CL_QUEUED)
        pthread_cond_wait(&bell.rung, &bell.lock);
    pthread_mutex_unlock(&bell.lock);
    note(seen, bell.state);
}

/* On another queue, so that only the wait list puts the read after the kernel. */
static void by_wait_list(Gpu *gpu, cl_event work, Seen *seen, cl_uint *read)
{
    CHECK(clFlush(gpu->queue));
    CHECK(clEnqueueReadBuffer(gpu->other_queue, gpu->data, CL_TRUE, 0, sizeof *read, read, 1, &work,
                              NULL));
    look(work, seen);
}

static void by_wait_for_events(Gpu *gpu, cl_event work, Seen *seen, cl_uint *read)
{
    (void)gpu, (void)read;
    CHECK(clWaitForEvents(1, &work));
    look(work, seen);
}

static void by_finish(Gpu *gpu, cl_event work, Seen *seen, cl_uint *read)
{
    (void)read;
    CHECK(clFinish(gpu->queue));
    look(work, seen);
}

static void prepare(Gpu *gpu)
{
    static const cl_uint zeros[ITEMS];
    CHECK(clEnqueueWriteBuffer(gpu->queue, gpu->data, CL_TRUE, 0, sizeof zeros, zeros, 0, NULL, NULL));
    CHECK(clSetKernelArg(gpu->kernel, 1, sizeof gpu->turns, &gpu->turns));
    CHECK(clFinish(gpu->queue));
}

static cl_event start(Gpu *gpu)
{
    size_t items = ITEMS;
    cl_event work;
    CHECK(clEnqueueNDRangeKernel(gpu->queue, gpu->kernel, 1, NULL, &items, NULL, 0, NULL, &work));
    return work;
}

/* Lengthens the kernel to 10 ms or more: long enough to sleep through, far from any watchdog. */
static void calibrate(Gpu *gpu)
{
    for (gpu->turns = 256; gpu->turns < 1u << 26; gpu->turns *= 2) {
        prepare(gpu);
        cl_event work = start(gpu);
        CHECK(clWaitForEvents(1, &work));
        double took = between(work, CL_PROFILING_COMMAND_START, CL_PROFILING_COMMAND_END);
        CHECK(clReleaseEvent(work));
        if (took >= 10e3 && gpu->turns > 256)
            return;
    }
}

static cl_uint right_answer(cl_uint turns)
{
    cl_uint x = 0;
    for (cl_uint i = 0; i < turns; i++)
        x = (x ^ (x >> 7)) * 2654435761u + i;
    return x;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values)
{
    qsort(values, ROUNDS, sizeof *values, ascending);
    return values[ROUNDS / 2];
}

static void measure(Gpu *gpu, const char *name, Way *way)
{
    static const char *const STATES[] = {"complete", "running", "submitted", "queued"};
    double kernel[ROUNDS], delay[ROUNDS], thread[ROUNDS], process[ROUNDS];
    cl_uint expected = right_answer(gpu->turns);
    Seen most = {{0}, 0};
    int right = 1;
    for (int round = 0; round < ROUNDS; round++) {
        Seen seen = {{0}, 0};
        cl_uint read = ~expected;
        prepare(gpu);
        process[round] = -microseconds(CLOCK_PROCESS_CPUTIME_ID);
        thread[round] = -microseconds(CLOCK_THREAD_CPUTIME_ID);
        delay[round] = -microseconds(CLOCK_MONOTONIC);
        cl_event work = start(gpu);
        look(work, &seen);
        way(gpu, work, &seen, &read);
        delay[round] += microseconds(CLOCK_MONOTONIC);
        thread[round] += microseconds(CLOCK_THREAD_CPUTIME_ID);
        process[round] += microseconds(CLOCK_PROCESS_CPUTIME_ID);

        if (way != by_wait_list)
            CHECK(clEnqueueReadBuffer(gpu->other_queue, gpu->data, CL_TRUE, 0, sizeof read, &read,
                                      0, NULL, NULL));
        right &= read == expected;
        CHECK(clFinish(gpu->queue));
        kernel[round] = between(work, CL_PROFILING_COMMAND_START, CL_PROFILING_COMMAND_END);
        delay[round] -= between(work, CL_PROFILING_COMMAND_QUEUED, CL_PROFILING_COMMAND_END);
        CHECK(clReleaseEvent(work));
        if (seen.count > most.count)
            most = seen;
    }
    printf("%-16s %10.0f %11.0f %14.0f %15.0f  %-6s", name, median(kernel), median(delay),
           median(thread), median(process), right ? "right" : "WRONG");
    for (int i = 0; i < most.count; i++)
        printf("%s%s", i ? " > " : " ", most.states[i] <= CL_QUEUED ? STATES[most.states[i]] : "?");
    printf("\n");
}

/* The first GPU, or else the first device of any kind. */
static cl_device_id choose_device(void)
{
    cl_platform_id platforms[16];
    cl_uint count = 0;
    CHECK(clGetPlatformIDs(16, platforms, &count));
    const cl_device_type types[] = {CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ALL};
    cl_device_id device = NULL;
    for (int type = 0; type < 2; type++)
        for (cl_uint i = 0; i < count && i < 16; i++)
            if (clGetDeviceIDs(platforms[i], types[type], 1, &device, NULL) == CL_SUCCESS)
                return device;
    check(CL_DEVICE_NOT_FOUND, "clGetDeviceIDs");
    return NULL;
}

static void print_name(cl_device_id device)
{
    size_t size;
    CHECK(clGetDeviceInfo(device, CL_DEVICE_NAME, 0, NULL, &size));
    char *name = calloc(size + 1, 1);
    check(name ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY, "calloc");
    CHECK(clGetDeviceInfo(device, CL_DEVICE_NAME, size, name, NULL));
    printf("\n%s: medians of %d rounds\n", name, ROUNDS);
    free(name);
}

int main(void)
{
    cl_int code;
    cl_device_id device = choose_device();
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &code);
    check(code, "clCreateContext");
    Gpu gpu;
    gpu.queue = clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, &code);
    check(code, "clCreateCommandQueue");
    gpu.other_queue = clCreateCommandQueue(context, device, 0, &code);
    check(code, "clCreateCommandQueue");
    const char *source = SOURCE;
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &code);
    check(code, "clCreateProgramWithSource");
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    gpu.kernel = clCreateKernel(program, "churn", &code);
    check(code, "clCreateKernel");
    gpu.data = clCreateBuffer(context, CL_MEM_READ_WRITE, ITEMS * sizeof(cl_uint), NULL, &code);
    check(code, "clCreateBuffer");
    CHECK(clSetKernelArg(gpu.kernel, 0, sizeof gpu.data, &gpu.data));
    calibrate(&gpu);

    print_name(device);
    printf("way               kernel us  wake-up us  thread CPU us  process CPU us  result states\n");
    measure(&gpu, "polling", by_polling);
    measure(&gpu, "callback", by_callback);
    measure(&gpu, "wait-list", by_wait_list);
    measure(&gpu, "clWaitForEvents", by_wait_for_events);
    measure(&gpu, "clFinish", by_finish);

    CHECK(clReleaseMemObject(gpu.data));
    CHECK(clReleaseKernel(gpu.kernel));
    CHECK(clReleaseProgram(program));
    CHECK(clReleaseCommandQueue(gpu.other_queue));
    CHECK(clReleaseCommandQueue(gpu.queue));
    CHECK(clReleaseContext(context));
    return 0;
}
