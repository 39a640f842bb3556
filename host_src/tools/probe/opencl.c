/*
 * List what one OpenCL library offers, and run a small kernel on it. The few types and numbers
 * that this takes are spelt out, so that the tool builds where there are no OpenCL headers.
 */
#include "probe.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

typedef void *Handle;
typedef int (*ListPlatforms)(uint32_t, Handle *, uint32_t *);
typedef int (*GetInfo)(Handle, uint32_t, size_t, void *, size_t *);
typedef int (*GetInfoFor)(Handle, Handle, uint32_t, size_t, void *, size_t *);

enum { TYPE_GPU = 4, MOST = 64, WRITE_ONLY = 2, BUILD_LOG = 0x1183, KERNEL_GROUP = 0x11B0 };
enum { DEVICE_TYPE = 0x1000, DEVICE_GROUP = 0x1004, DEVICE_ITEMS = 0x1005 };
static const uint64_t TYPE_ALL = 0xFFFFFFFF;

static struct {
    GetInfo clGetPlatformInfo, clGetDeviceInfo;
    GetInfoFor clGetProgramBuildInfo, clGetKernelWorkGroupInfo;
    int (*clGetDeviceIDs)(Handle, uint64_t, uint32_t, Handle *, uint32_t *);
    Handle (*clCreateContext)(const intptr_t *, uint32_t, const Handle *, void *, void *, int *);
    Handle (*clCreateCommandQueue)(Handle, Handle, uint64_t, int *);
    Handle (*clCreateBuffer)(Handle, uint64_t, size_t, void *, int *);
    Handle (*clCreateProgramWithSource)(Handle, uint32_t, const char **, const size_t *, int *);
    int (*clBuildProgram)(Handle, uint32_t, const Handle *, const char *, void *, void *);
    Handle (*clCreateKernel)(Handle, const char *, int *);
    int (*clSetKernelArg)(Handle, uint32_t, size_t, const void *);
    int (*clEnqueueReadBuffer)(Handle, Handle, uint32_t, size_t, size_t, void *, uint32_t, void *,
                               void *);
    int (*clEnqueueNDRangeKernel)(Handle, Handle, uint32_t, const size_t *, const size_t *,
                                  const size_t *, uint32_t, void *, void *);
} cl;

#define FUNCTION(name, slot) {#name, slot, &cl.name}
static const struct {
    const char *name;
    int slot; /* in an ICD's dispatch table */
    void *pointer;
} functions[] = {
    FUNCTION(clGetPlatformInfo, 1),    FUNCTION(clGetDeviceIDs, 2),
    FUNCTION(clGetDeviceInfo, 3),      FUNCTION(clCreateContext, 4),
    FUNCTION(clCreateCommandQueue, 9), FUNCTION(clCreateBuffer, 14),
    FUNCTION(clCreateProgramWithSource, 26),
    FUNCTION(clBuildProgram, 30),      FUNCTION(clGetProgramBuildInfo, 33),
    FUNCTION(clCreateKernel, 34),      FUNCTION(clSetKernelArg, 38),
    FUNCTION(clGetKernelWorkGroupInfo, 40),
    FUNCTION(clEnqueueReadBuffer, 48), FUNCTION(clEnqueueNDRangeKernel, 59),
};
enum { FUNCTIONS = sizeof functions / sizeof *functions, LISTING_FUNCTIONS = 3 };

typedef struct {
    const char *key;
    uint32_t name;
    size_t width; /* of each number; 0 for text */
} Query;

static const Query platform_queries[] = {
    {"name", 0x0902, 0},    {"vendor", 0x0903, 0},     {"version", 0x0901, 0},
    {"profile", 0x0900, 0}, {"extensions", 0x0904, 0}, {NULL, 0, 0},
};

static const Query device_queries[] = {
    {"name", 0x102B, 0},
    {"vendor", 0x102C, 0},
    {"driver", 0x102D, 0},
    {"profile", 0x102E, 0},
    {"version", 0x102F, 0},
    {"language", 0x103D, 0},
    {"extensions", 0x1030, 0},
    {"type", DEVICE_TYPE, 8},
    {"available", 0x1027, 4},
    {"compiler", 0x1028, 4},
    {"compute_units", 0x1002, 4},
    {"clock_mhz", 0x100C, 4},
    {"max_work_group", DEVICE_GROUP, sizeof(size_t)},
    {"max_work_items", DEVICE_ITEMS, sizeof(size_t)},
    {"global_memory", 0x101F, 8},
    {"max_allocation", 0x1010, 8},
    {"local_memory", 0x1023, 8},
    {"constant_memory", 0x1020, 8},
    {"argument_bytes", 0x1017, sizeof(size_t)},
    {"unified_memory", 0x1035, 4},
    {"images", 0x1016, 4},
    {NULL, 0, 0},
};

static void describe(GetInfo get, Handle subject, const Query *query)
{
    for (; query->key; query++) {
        size_t size = 0;
        if (!succeeded(query->key, get(subject, query->name, 0, NULL, &size)))
            continue;
        char *value = must(calloc(1, size + 8));
        if (succeeded(query->key, get(subject, query->name, size, value, NULL))) {
            put_text("info");
            put_text(query->key);
            if (!query->width)
                put_text(value);
            for (size_t at = 0; query->width && at < size; at += query->width) {
                uint64_t number = 0; /* Every CPU that crosskern builds for is little-endian. */
                memcpy(&number, value + at, query->width);
                put_number((long long)number);
            }
            put_end();
        }
        free(value);
    }
}

static uint32_t list_devices(Handle platform, const char *query, uint64_t type, Handle *devices)
{
    uint32_t count = 0;
    put_step("clGetDeviceIDs");
    if (!succeeded(query, cl.clGetDeviceIDs(platform, type, MOST, devices, &count)))
        return 0;
    return count < MOST ? count : MOST;
}

static bool among(Handle device, const Handle *devices, uint32_t count)
{
    while (count--)
        if (devices[count] == device)
            return true;
    return false;
}

static void bind_functions(void *library, Handle icd_platform)
{
    for (int i = 0; i < FUNCTIONS; i++) {
        void *address = icd_platform ? (*(void ***)icd_platform)[functions[i].slot]
                                     : dlsym(library, functions[i].name);
        memcpy(functions[i].pointer, &address, sizeof address);
    }
}

static bool has_functions(int count)
{
    for (int i = 0; i < count; i++) {
        void *address;
        memcpy(&address, functions[i].pointer, sizeof address);
        if (!address) {
            put_pair("lacks", functions[i].name);
            return false;
        }
    }
    return true;
}

static void report_build_log(Handle program, Handle device)
{
    size_t size = 0;
    cl.clGetProgramBuildInfo(program, device, BUILD_LOG, 0, NULL, &size);
    char *log = must(calloc(1, size + 1));
    cl.clGetProgramBuildInfo(program, device, BUILD_LOG, size, log, NULL);
    put_pair("build-log", log);
    free(log);
}

#define CALL(function, ...) (put_step(#function), succeeded(#function, cl.function(__VA_ARGS__)))
#define MAKE(made, function, ...) \
    (put_step(#function), made = cl.function(__VA_ARGS__, &status), succeeded(#function, status))

/* Launches the widest group that the device admits to, which shows a kernel's own lower limit. */
static bool launch(Handle queue, Handle kernel, Handle device, size_t total)
{
    size_t group = 1, kernel_group = 0, items[MOST] = {0};
    cl.clGetDeviceInfo(device, DEVICE_GROUP, sizeof group, &group, NULL);
    cl.clGetDeviceInfo(device, DEVICE_ITEMS, sizeof items, items, NULL);
    cl.clGetKernelWorkGroupInfo(kernel, device, KERNEL_GROUP, sizeof group, &kernel_group, NULL);
    size_t width = total;
    while (width > 1 && (width > group || width > items[0]))
        width /= 2;
    put_step("clEnqueueNDRangeKernel");
    int status = cl.clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &total, &width, 0, NULL, NULL);
    if (!status || !kernel_group || kernel_group >= width)
        return succeeded("clEnqueueNDRangeKernel", status);
    put_text("group-refused");
    put_number((long long)width);
    put_number((long long)kernel_group);
    put_number(status);
    put_end();
    while (width > kernel_group)
        width /= 2;
    return CALL(clEnqueueNDRangeKernel, queue, kernel, 1, NULL, &total, &width, 0, NULL, NULL);
}

static bool run_kernel_on(Handle platform, Handle device)
{
    const char *source = "__kernel void count(__global int *out)"
                         "{ int i = get_global_id(0); out[i] = 3 * i + 1; }";
    const intptr_t properties[] = {0x1084, (intptr_t)platform, 0};
    static int values[1024];
    Handle context, queue, buffer, program, kernel;
    int status = 0;
    put_pair("kernel", "");
    if (!has_functions(FUNCTIONS) ||
        !MAKE(context, clCreateContext, properties, 1, &device, NULL, NULL) ||
        !MAKE(queue, clCreateCommandQueue, context, device, 0) ||
        !MAKE(buffer, clCreateBuffer, context, WRITE_ONLY, sizeof values, NULL) ||
        !MAKE(program, clCreateProgramWithSource, context, 1, &source, NULL))
        return false;
    if (!CALL(clBuildProgram, program, 1, &device, "", NULL, NULL)) {
        report_build_log(program, device);
        return false;
    }
    if (!MAKE(kernel, clCreateKernel, program, "count") ||
        !CALL(clSetKernelArg, kernel, 0, sizeof buffer, &buffer) ||
        !launch(queue, kernel, device, sizeof values / sizeof *values) ||
        !CALL(clEnqueueReadBuffer, queue, buffer, 1, 0, sizeof values, values, 0, NULL, NULL))
        return false;
    return report_counted(values, sizeof values / sizeof *values);
}

/* A driver that is only an ICD exports almost nothing, and is called as a loader would call it. */
static ListPlatforms icd_entry(void *library)
{
    void *(*extension)(const char *) =
        (void *(*)(const char *))dlsym(library, "clGetExtensionFunctionAddress");
    void *entry = extension ? extension("clIcdGetPlatformIDsKHR") : NULL;
    return (ListPlatforms)(entry ? entry : dlsym(library, "clIcdGetPlatformIDsKHR"));
}

int try_opencl(const char *name, bool need_gpu, bool run_kernel)
{
    void *library = load_driver(name);
    if (!library)
        return 1;
    bind_functions(library, NULL);
    ListPlatforms list = (ListPlatforms)dlsym(library, "clGetPlatformIDs"), icd = NULL;
    if (!list || !cl.clGetDeviceIDs)
        icd = icd_entry(library);
    if (!list && !icd) {
        put_pair("lacks", "clGetPlatformIDs");
        return 1;
    }
    Handle platforms[MOST], chosen = NULL, chosen_platform = NULL;
    uint32_t count = 0;
    bool chosen_is_gpu = false;
    put_step("clGetPlatformIDs");
    if (!succeeded("clGetPlatformIDs", (icd ? icd : list)(MOST, platforms, &count)))
        return 1;
    for (uint32_t p = 0; p < count && p < MOST; p++) {
        if (icd)
            bind_functions(library, platforms[p]);
        if (!has_functions(LISTING_FUNCTIONS))
            return 1;
        put_pair("platform", "");
        put_step("clGetPlatformInfo");
        describe(cl.clGetPlatformInfo, platforms[p], platform_queries);
        Handle devices[2 * MOST], gpus[MOST];
        uint32_t all = list_devices(platforms[p], "ALL", TYPE_ALL, devices), total = all;
        uint32_t gpu_count = list_devices(platforms[p], "GPU", TYPE_GPU, gpus);
        for (uint32_t g = 0; g < gpu_count; g++)
            if (!among(gpus[g], devices, all))
                devices[total++] = gpus[g];
        for (uint32_t d = 0; d < total; d++) {
            bool is_gpu = among(devices[d], gpus, gpu_count);
            put_pair("device", d >= all ? "GPU" : is_gpu ? "ALL GPU" : "ALL");
            put_step("clGetDeviceInfo");
            describe(cl.clGetDeviceInfo, devices[d], device_queries);
            if (!chosen || (is_gpu && !chosen_is_gpu)) {
                chosen = devices[d];
                chosen_platform = platforms[p];
                chosen_is_gpu = is_gpu;
            }
        }
    }
    if (!chosen || (need_gpu && !chosen_is_gpu))
        return 1;
    return run_kernel && !run_kernel_on(chosen_platform, chosen);
}
