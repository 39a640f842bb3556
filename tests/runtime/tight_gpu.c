/* Turns a request for 1 MiB or more into one that no GPU can meet, and takes no one's memory. */
#include "runtime/cuda_driver.h"

CUresult __real_cuMemAlloc_v2(CUdeviceptr *memory, size_t size);

CUresult __wrap_cuMemAlloc_v2(CUdeviceptr *memory, size_t size)
{
    return __real_cuMemAlloc_v2(memory, size < 1 << 20 ? size : (size_t)1 << 40);
}
