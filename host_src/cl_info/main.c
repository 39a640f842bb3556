/*
 * Lists the board's OpenCL platforms and devices. A custom program is only a folder of sources,
 * so to start your own, copy this one into your project's host_src/ under another name.
 */
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST = 32 };

/* A query that fails is reported in place, and the listing goes on. */
static void *fetch(const char *label, cl_platform_id platform, cl_device_id device, cl_uint name,
                   size_t *size)
{
    cl_int status = device ? clGetDeviceInfo(device, name, 0, NULL, size)
                           : clGetPlatformInfo(platform, name, 0, NULL, size);
    void *value = status ? NULL : calloc(1, *size + sizeof(cl_ulong));
    if (value)
        status = device ? clGetDeviceInfo(device, name, *size, value, NULL)
                        : clGetPlatformInfo(platform, name, *size, value, NULL);
    printf("%*s%-16s", device ? 4 : 2, "", label);
    if (value && !status)
        return value;
    printf("failed with error %d\n", status ? status : CL_OUT_OF_HOST_MEMORY);
    free(value);
    return NULL;
}

static void show_text(const char *label, cl_platform_id platform, cl_device_id device, cl_uint name)
{
    size_t size;
    char *text = fetch(label, platform, device, name, &size);
    if (text)
        puts(text);
    free(text);
}

/* One number or several, each `width` bytes wide. */
static void show_numbers(const char *label, cl_device_id device, cl_uint name, size_t width)
{
    size_t size;
    void *numbers = fetch(label, NULL, device, name, &size);
    if (!numbers)
        return;
    for (size_t i = 0; i < size / width; i++) {
        unsigned long long number = width == sizeof(cl_uint) ? ((cl_uint *)numbers)[i]
                                                             : ((cl_ulong *)numbers)[i];
        printf("%s%llu", i ? " x " : "", number);
    }
    putchar('\n');
    free(numbers);
}

static void show_device(cl_device_id device)
{
    size_t size;
    show_text("name", NULL, device, CL_DEVICE_NAME);
    show_text("vendor", NULL, device, CL_DEVICE_VENDOR);
    show_text("version", NULL, device, CL_DEVICE_VERSION);
    show_text("driver", NULL, device, CL_DRIVER_VERSION);
    show_text("profile", NULL, device, CL_DEVICE_PROFILE);
    cl_device_type *type = fetch("type", NULL, device, CL_DEVICE_TYPE, &size);
    if (type)
        puts(*type & CL_DEVICE_TYPE_GPU ? "GPU" : *type & CL_DEVICE_TYPE_CPU ? "CPU" : "other");
    free(type);
    show_numbers("available", device, CL_DEVICE_AVAILABLE, sizeof(cl_bool));
    show_numbers("compute units", device, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof(cl_uint));
    show_numbers("max work group", device, CL_DEVICE_MAX_WORK_GROUP_SIZE, sizeof(size_t));
    show_numbers("max work items", device, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof(size_t));
    show_numbers("global memory", device, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof(cl_ulong));
    show_numbers("local memory", device, CL_DEVICE_LOCAL_MEM_SIZE, sizeof(cl_ulong));
    show_text("extensions", NULL, device, CL_DEVICE_EXTENSIONS);
}

static cl_uint show_platform(cl_platform_id platform)
{
    show_text("name", platform, NULL, CL_PLATFORM_NAME);
    show_text("vendor", platform, NULL, CL_PLATFORM_VENDOR);
    show_text("version", platform, NULL, CL_PLATFORM_VERSION);
    show_text("profile", platform, NULL, CL_PLATFORM_PROFILE);

    /* Some Mali drivers answer only one of these two questions. */
    cl_device_id devices[MOST];
    cl_uint count = 0;
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MOST, devices, &count) &&
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, MOST, devices, &count))
        count = 0;
    for (cl_uint i = 0; i < count && i < MOST; i++) {
        printf("  device %u\n", i);
        show_device(devices[i]);
    }
    return count;
}

int main(void)
{
    cl_platform_id platforms[MOST];
    cl_uint count = 0, devices = 0;
    cl_int status = clGetPlatformIDs(MOST, platforms, &count);
    for (cl_uint i = 0; !status && i < count && i < MOST; i++) {
        /* The newline also ends the banner that libmali prints without one. */
        printf("\nplatform %u\n", i);
        devices += show_platform(platforms[i]);
    }
    if (!devices)
        fprintf(stderr, "no OpenCL device (clGetPlatformIDs gave %d)\n", status);
    return devices ? EXIT_SUCCESS : EXIT_FAILURE;
}
