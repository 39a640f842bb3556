/* The platform and its one device: when they show, and what they say of themselves. */
#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "standin.h"

#define VERSION "OpenCL 1.1 v1." MALI_DDK "-01rel0-git(0000000).standin"
#define EXTENSIONS                                                                                 \
    "cl_khr_global_int32_base_atomics cl_khr_global_int32_extended_atomics "                       \
    "cl_khr_local_int32_base_atomics cl_khr_local_int32_extended_atomics "                         \
    "cl_khr_byte_addressable_store cl_khr_3d_image_writes cl_khr_fp64 "                            \
    "cl_khr_int64_base_atomics cl_khr_int64_extended_atomics cl_khr_icd cl_khr_gl_sharing "        \
    "cl_khr_egl_event cl_khr_egl_image cl_khr_image2d_from_buffer cl_khr_depth_images "            \
    "cl_arm_core_id cl_arm_printf cl_arm_thread_limit_hint cl_arm_non_uniform_work_group_size "    \
    "cl_arm_import_memory cl_arm_import_memory_host cl_arm_import_memory_dma_buf "                 \
    "cl_arm_import_memory_protected cl_arm_shared_virtual_memory cl_arm_job_slot_selection "       \
    "cl_arm_scheduling_controls cl_arm_controlled_kernel_termination cl_khr_create_command_queue " \
    "cl_khr_priority_hints cl_khr_extended_versioning cl_khr_device_uuid "                         \
    "cl_khr_suggested_local_work_size cl_ext_cxx_for_opencl cl_arm_last_of_a_long_list"

#define TEXT(name, text) case name: return answer(text, sizeof text, room, out, size)
#define VALUE(name, type, value) case name: return answer(&(type){value}, sizeof(type), room, out, size)

static const struct { const cl_icd_dispatch *table; } platform = {&dispatch}, device = {&dispatch};
const cl_device_id our_device = (cl_device_id)&device;
const size_t most_items[3] = {256, 16, 1};
const cl_icd_dispatch *pocl;
cl_device_id pocl_device;

void trouble(const char *place)
{
    if (!strcmp(place, MALI_CRASH_IN))
        raise(SIGSEGV);
    while (!strcmp(place, MALI_HANG_IN))
        pause();
}

__attribute__((constructor)) static void loaded(void) { trouble("load"); }

cl_int answer(const void *value, size_t size, size_t room, void *out, size_t *size_out)
{
    if (out && room < size)
        return CL_INVALID_VALUE;
    if (out)
        memcpy(out, value, size);
    if (size_out)
        *size_out = size;
    return CL_SUCCESS;
}

static int first_line(const char *pattern, char *line, int room)
{
    glob_t found;
    if (glob(pattern, 0, NULL, &found))
        return 0;
    FILE *file = fopen(found.gl_pathv[0], "r");
    globfree(&found);
    int read = file && fgets(line, room, file);
    if (file)
        fclose(file);
    return read;
}

static int kernel_driver_suits(void)
{
    char line[200];
    int major, minor, node = open(MALI_NODE, O_RDWR | O_CLOEXEC);
    if (node < 0) {
        fputs("Failed creating base context during opening of kernel driver.\n"
              "Kernel module may not have been loaded\n", stderr);
        return 0;
    }
    close(node);
    if (first_line(MALI_SYS "/module/*kbase*/version", line, sizeof line) &&
        sscanf(line, "%*s (UK version %d.%d)", &major, &minor) == 2 && major != MALI_UK_MAJOR) {
        fprintf(stderr, "file /dev/mali0 is not of a compatible version (user %d.6, kernel %d.%d)\n",
                MALI_UK_MAJOR, major, minor);
        return 0;
    }
    if (first_line(MALI_SYS "/class/misc/mali0/device/gpuinfo", line, sizeof line) &&
        !strstr(line, " " MALI_SILICON " ")) {
        fputs("ERROR: The DDK is not compatible with any of the Mali GPUs on the system.\n"
              "The DDK was built for 0x750 " MALI_SILICON " status range [0..15], "
              "but none of the GPUs matched\n", stderr);
        return 0;
    }
    return 1;
}

static void open_device(void)
{
    if (!kernel_driver_suits())
        return;
    /* On a board, PoCL goes by another name so that nobody takes it for a second driver. */
    void *engine = dlopen("standin-engine", RTLD_LAZY);
    if (!engine && !(engine = dlopen("libpocl.so.2", RTLD_LAZY))) {
        fprintf(stderr, "the stand-in for libmali needs PoCL: %s\n", dlerror());
        return;
    }
    void *(*find)(const char *) = dlsym(engine, "clGetExtensionFunctionAddress");
    cl_int (*list)(cl_uint, cl_platform_id *, cl_uint *) = find("clIcdGetPlatformIDsKHR");
    cl_platform_id theirs;
    list(1, &theirs, NULL);
    pocl = *(const cl_icd_dispatch **)theirs;
    pocl->clGetDeviceIDs(theirs, CL_DEVICE_TYPE_ALL, 1, &pocl_device, NULL);
}

static void greet(void)
{
    fputs("arm_release_ver of this libmali is '" MALI_DDK "-01rel0', rk_so_ver is '4'.", stdout);
    fflush(stdout);
}

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *out, cl_uint *count)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, greet);
    trouble(__func__);
    if (out ? !room : !count)
        return CL_INVALID_VALUE;
    if (out)
        *out = (cl_platform_id)&platform;
    if (count)
        *count = 1;
    return CL_SUCCESS;
}

void *clGetExtensionFunctionAddress(const char *name)
{
    return strcmp(name, "clIcdGetPlatformIDsKHR") ? NULL : (void *)clGetPlatformIDs;
}

cl_int clGetPlatformInfo(cl_platform_id which, cl_platform_info name, size_t room, void *out, size_t *size)
{
    if (which && which != (cl_platform_id)&platform)
        return CL_INVALID_PLATFORM;
    switch (name) {
        TEXT(CL_PLATFORM_NAME, "ARM Platform");
        TEXT(CL_PLATFORM_VENDOR, "ARM");
        TEXT(CL_PLATFORM_VERSION, VERSION);
        TEXT(CL_PLATFORM_PROFILE, "FULL_PROFILE");
        TEXT(CL_PLATFORM_EXTENSIONS, EXTENSIONS);
        TEXT(CL_PLATFORM_ICD_SUFFIX_KHR, "ARM");
    }
    return CL_INVALID_VALUE;
}

cl_int clGetDeviceIDs(cl_platform_id which, cl_device_type type, cl_uint room, cl_device_id *out,
                      cl_uint *count)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    trouble(__func__);
    if (which && which != (cl_platform_id)&platform)
        return CL_INVALID_PLATFORM;
    if (out ? !room : !count)
        return CL_INVALID_VALUE;
    pthread_once(&once, open_device);
    int shown = type == CL_DEVICE_TYPE_ALL
                    ? MALI_LISTED_IN_ALL
                    : MALI_LISTED_BY_TYPE && type & (MALI_TYPE | CL_DEVICE_TYPE_DEFAULT);
    if (count)
        *count = pocl_device && shown;
    if (!pocl_device || !shown)
        return CL_DEVICE_NOT_FOUND;
    if (out)
        *out = our_device;
    return CL_SUCCESS;
}

cl_int clGetDeviceInfo(cl_device_id which, cl_device_info name, size_t room, void *out, size_t *size)
{
    trouble(__func__);
    if (which != our_device)
        return CL_INVALID_DEVICE;
    switch (name) {
        TEXT(CL_DEVICE_NAME, MALI_NAME);
        TEXT(CL_DEVICE_VENDOR, "ARM");
        TEXT(CL_DEVICE_VERSION, VERSION);
        TEXT(CL_DRIVER_VERSION, "1.1");
        TEXT(CL_DEVICE_OPENCL_C_VERSION, "OpenCL C 1.1 v1." MALI_DDK "-01rel0");
        TEXT(CL_DEVICE_EXTENSIONS, EXTENSIONS);
        VALUE(CL_DEVICE_PLATFORM, const void *, &platform);
        VALUE(CL_DEVICE_TYPE, cl_device_type, MALI_TYPE);
        VALUE(CL_DEVICE_VENDOR_ID, cl_uint, 0x07500010);
        VALUE(CL_DEVICE_MAX_COMPUTE_UNITS, cl_uint, 4);
        VALUE(CL_DEVICE_MAX_CLOCK_FREQUENCY, cl_uint, 5); /* as unreliable as the real one's */
        VALUE(CL_DEVICE_MAX_WORK_GROUP_SIZE, size_t, MOST_GROUP);
        VALUE(CL_DEVICE_LOCAL_MEM_TYPE, cl_device_local_mem_type, CL_GLOBAL);
        VALUE(CL_DEVICE_LOCAL_MEM_SIZE, cl_ulong, LOCAL_MEMORY);
        VALUE(CL_DEVICE_GLOBAL_MEM_SIZE, cl_ulong, 4ul * MOST_ALLOCATION);
        VALUE(CL_DEVICE_MAX_MEM_ALLOC_SIZE, cl_ulong, MOST_ALLOCATION);
        VALUE(CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE, cl_ulong, 64 << 10);
        VALUE(CL_DEVICE_MAX_PARAMETER_SIZE, size_t, 1024);
        VALUE(CL_DEVICE_HOST_UNIFIED_MEMORY, cl_bool, CL_TRUE);
        VALUE(CL_DEVICE_COMPILER_AVAILABLE, cl_bool, MALI_COMPILER);
    case CL_DEVICE_MAX_WORK_ITEM_SIZES:
        return answer(most_items, sizeof most_items, room, out, size);
    }
    if (name > CL_DEVICE_OPENCL_C_VERSION) /* the last query that OpenCL 1.1 knows */
        return CL_INVALID_VALUE;
    return pocl->clGetDeviceInfo(pocl_device, name, room, out, size);
}
