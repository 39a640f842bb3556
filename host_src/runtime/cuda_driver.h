/* The part of CUDA's driver API that the runtime calls, so that a host program builds with no
 * toolkit. All of it is in every driver since CUDA 10.2. */
#ifndef CK_CUDA_DRIVER_H
#define CK_CUDA_DRIVER_H

#include <stddef.h>
#include <stdint.h>

typedef int CUresult;
typedef uint64_t CUdeviceptr;

enum {
    CUDA_SUCCESS = 0,
    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CUDA_ERROR_STUB_LIBRARY = 34,
    CUDA_ERROR_NO_DEVICE = 100,
    CUDA_ERROR_INVALID_IMAGE = 200,
    CUDA_ERROR_NO_BINARY_FOR_GPU = 209,
    CUDA_ERROR_INVALID_PTX = 218,
    CUDA_ERROR_JIT_COMPILER_NOT_FOUND = 221,
    CUDA_ERROR_UNSUPPORTED_PTX_VERSION = 222,
    CUDA_ERROR_NOT_FOUND = 500,
    CUDA_ERROR_ILLEGAL_ADDRESS = 700,
    CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES = 701,
    CUDA_ERROR_LAUNCH_TIMEOUT = 702,
    CUDA_ERROR_MISALIGNED_ADDRESS = 716,
    CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE = 720,
    CUDA_ERROR_SYSTEM_DRIVER_MISMATCH = 803,

    CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X = 2,
    CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X = 5,
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK = 8,
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    CU_DEVICE_ATTRIBUTE_INTEGRATED = 18,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
    CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH = 95,
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97,

    CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0,
    CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1,
    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,

    CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
    CU_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11,
    CU_POINTER_ATTRIBUTE_RANGE_SIZE = 12,

    CU_MEMHOSTALLOC_DEVICEMAP = 2,
    CU_MEMORYTYPE_DEVICE = 2,
    CU_RESOURCE_TYPE_PITCH2D = 3,
    CU_TR_ADDRESS_MODE_CLAMP = 1,
    CU_TR_FILTER_MODE_POINT = 0,
    CU_TR_FILTER_MODE_LINEAR = 1,
    CU_TRSF_READ_AS_INTEGER = 1,

    CU_AD_FORMAT_UNSIGNED_INT8 = 0x01,
    CU_AD_FORMAT_UNSIGNED_INT16 = 0x02,
    CU_AD_FORMAT_UNSIGNED_INT32 = 0x03,
    CU_AD_FORMAT_SIGNED_INT8 = 0x08,
    CU_AD_FORMAT_SIGNED_INT16 = 0x09,
    CU_AD_FORMAT_SIGNED_INT32 = 0x0a,
    CU_AD_FORMAT_HALF = 0x10,
    CU_AD_FORMAT_FLOAT = 0x20,
};

/* CUDA_MEMCPY2D */
typedef struct {
    struct {
        size_t x, y;
        int memory_type;
        const void *cpu;
        CUdeviceptr device;
        void *array;
        size_t pitch;
    } from, to;
    size_t row_bytes, rows;
} ck_cu_copy;

/* CUDA_RESOURCE_DESC, as it is for pitched memory */
typedef struct {
    int type;
    CUdeviceptr memory;
    int format;
    unsigned channels;
    size_t width, height, pitch;
    int unused[22];
    unsigned flags;
} ck_cu_resource;

/* CUDA_TEXTURE_DESC */
typedef struct {
    int address_mode[3], filter_mode;
    unsigned flags;
    int unused[21];
} ck_cu_sampling;

CUresult cuInit(unsigned flags);
CUresult cuDriverGetVersion(int *version);
CUresult cuGetErrorName(CUresult code, const char **name);
CUresult cuDeviceGetCount(int *count);
CUresult cuDeviceGet(int *device, int index);
CUresult cuDeviceGetName(char *name, int size, int device);
CUresult cuDeviceGetAttribute(int *value, int attribute, int device);
CUresult cuDeviceTotalMem_v2(size_t *bytes, int device);
CUresult cuDevicePrimaryCtxRetain(void **context, int device);
CUresult cuDevicePrimaryCtxRelease(int device);
CUresult cuCtxGetCurrent(void **context);
CUresult cuCtxGetDevice(int *device);
CUresult cuCtxPushCurrent_v2(void *context);
CUresult cuCtxPopCurrent_v2(void **context);

CUresult cuStreamCreate(void **stream, unsigned flags);
CUresult cuStreamGetCtx(void *stream, void **context);
CUresult cuStreamSynchronize(void *stream);
CUresult cuStreamDestroy_v2(void *stream);
CUresult cuEventCreate(void **event, unsigned flags);
CUresult cuEventRecord(void *event, void *stream);
CUresult cuEventSynchronize(void *event);
CUresult cuEventElapsedTime(float *milliseconds, void *start, void *end);
CUresult cuEventDestroy_v2(void *event);

CUresult cuModuleLoadData(void **module, const void *image);
CUresult cuModuleUnload(void *module);
CUresult cuModuleGetFunction(void **function, void *module, const char *name);
CUresult cuFuncGetAttribute(int *value, int attribute, void *function);
CUresult cuFuncSetAttribute(void *function, int attribute, int value);
CUresult cuLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        void *stream, void **arguments, void **extra);
CUresult cuLaunchCooperativeKernel(void *function, unsigned grid_x, unsigned grid_y,
                                   unsigned grid_z, unsigned block_x, unsigned block_y,
                                   unsigned block_z, unsigned shared_bytes, void *stream,
                                   void **arguments);

CUresult cuMemAlloc_v2(CUdeviceptr *memory, size_t size);
CUresult cuMemAllocPitch_v2(CUdeviceptr *memory, size_t *pitch, size_t row_bytes, size_t rows,
                            unsigned access_bytes);
CUresult cuMemFree_v2(CUdeviceptr memory);
CUresult cuMemHostAlloc(void **memory, size_t size, unsigned flags);
CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *device, void *memory, unsigned flags);
CUresult cuMemFreeHost(void *memory);
CUresult cuPointerGetAttributes(unsigned count, int *attributes, void **values, CUdeviceptr memory);
CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size, void *stream);
CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, void *stream);
CUresult cuMemcpy2DAsync_v2(const ck_cu_copy *copy, void *stream);
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, void *stream);
CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count, void *stream);
CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, void *stream);
CUresult cuMemsetD2D32Async(CUdeviceptr to, size_t pitch, unsigned value, size_t width, size_t rows,
                            void *stream);
CUresult cuTexObjectCreate(uint64_t *texture, const ck_cu_resource *resource,
                           const ck_cu_sampling *sampling, const void *view);
CUresult cuTexObjectDestroy(uint64_t texture);

#endif
