/* List what one CUDA driver offers, and run a small kernel on it. */
#include "probe.h"

#include <dlfcn.h>
#include <string.h>

typedef void *Handle;

static struct {
    int (*cuInit)(unsigned);
    int (*cuDriverGetVersion)(int *);
    int (*cuDeviceGetCount)(int *);
    int (*cuDeviceGet)(int *, int);
    int (*cuDeviceGetName)(char *, int, int);
    int (*cuDeviceGetAttribute)(int *, int, int);
    int (*cuDeviceTotalMem_v2)(size_t *, int);
    int (*cuCtxCreate_v2)(Handle *, unsigned, int);
    int (*cuModuleLoadData)(Handle *, const void *);
    int (*cuModuleGetFunction)(Handle *, Handle, const char *);
    int (*cuMemAlloc_v2)(uintptr_t *, size_t);
    int (*cuLaunchKernel)(Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                          unsigned, Handle, void **, void **);
    int (*cuMemcpyDtoH_v2)(void *, uintptr_t, size_t);
} cu;

static void *library;

static bool find(const char *name, void *pointer)
{
    void *address = dlsym(library, name);
    memcpy(pointer, &address, sizeof address);
    if (address)
        put_step(name);
    else
        put_pair("lacks", name);
    return address != NULL;
}

#define CALL(function, ...) \
    (find(#function, &cu.function) && succeeded(#function, cu.function(__VA_ARGS__)))

static const struct {
    const char *key;
    int attributes[3];
} queries[] = {
    {"sm", {75, 76}},        {"compute_units", {16}},  {"max_work_group", {1}},
    {"max_work_items", {2, 3, 4}}, {"local_memory", {8}}, {"constant_memory", {9}},
    {"unified_memory", {18}},
};

static void put_info(const char *key, long long value)
{
    put_text("info");
    put_text(key);
    put_number(value);
    put_end();
}

static void describe(int device)
{
    char name[256] = "";
    size_t memory = 0;
    put_pair("device", "ALL GPU");
    put_info("type", 4);
    if (CALL(cuDeviceGetName, name, sizeof name - 1, device)) {
        put_text("info");
        put_pair("name", name);
    }
    if (CALL(cuDeviceTotalMem_v2, &memory, device))
        put_info("global_memory", (long long)memory);
    for (size_t i = 0; i < sizeof queries / sizeof *queries; i++) {
        int values[3], count = 0;
        while (count < 3 && queries[i].attributes[count] &&
               CALL(cuDeviceGetAttribute, &values[count], queries[i].attributes[count], device))
            count++;
        if (!count)
            continue;
        put_text("info");
        put_text(queries[i].key);
        for (int v = 0; v < count; v++)
            put_number(values[v]);
        put_end();
    }
}

static bool run_kernel_on(int device)
{
    static const char ptx[] = ".version 5.0\n.target sm_50\n.address_size 64\n"
                              ".visible .entry count(.param .u64 out) {\n"
                              "  .reg .u32 index, value;\n"
                              "  .reg .u64 address;\n"
                              "  ld.param.u64 address, [out];\n"
                              "  mov.u32 index, %tid.x;\n"
                              "  mad.wide.u32 address, index, 4, address;\n"
                              "  mad.lo.u32 value, index, 3, 1;\n"
                              "  st.u32 [address], value;\n"
                              "  ret;\n}\n";
    enum { COUNT = 256 };
    int values[COUNT];
    Handle context, module, kernel;
    uintptr_t buffer;
    void *arguments[] = {&buffer};
    put_pair("kernel", "");
    return CALL(cuCtxCreate_v2, &context, 0, device) && CALL(cuModuleLoadData, &module, ptx) &&
           CALL(cuModuleGetFunction, &kernel, module, "count") &&
           CALL(cuMemAlloc_v2, &buffer, sizeof values) &&
           CALL(cuLaunchKernel, kernel, 1, 1, 1, COUNT, 1, 1, 0, NULL, arguments, NULL) &&
           CALL(cuMemcpyDtoH_v2, values, buffer, sizeof values) && report_counted(values, COUNT);
}

int try_cuda(const char *name, bool run_kernel)
{
    int version = 0, count = 0, device = 0;
    library = load_driver(name);
    if (!library || !CALL(cuInit, 0) || !CALL(cuDriverGetVersion, &version) ||
        !CALL(cuDeviceGetCount, &count))
        return 1;
    put_pair("platform", "");
    put_info("cuda", version);
    for (int i = 0; i < count; i++)
        if (CALL(cuDeviceGet, &device, i))
            describe(device);
    return !count || (run_kernel && !(CALL(cuDeviceGet, &device, 0) && run_kernel_on(device)));
}
