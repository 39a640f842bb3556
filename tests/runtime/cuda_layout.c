/* Compiles only if the runtime's constants, calls and structs are those of NVIDIA's cuda.h. */
#include <cuda.h>
#include <stddef.h>

#include "structs.inc"

#define SAME(name, value) _Static_assert(name == value, #name);
#define EXISTS(name) _Static_assert(sizeof &name, #name);
#include "checks.inc"

#define AT(ours, field, theirs, their_field)                                     \
    SAME(sizeof(ours), sizeof(theirs))                                           \
    SAME(offsetof(ours, field), offsetof(theirs, their_field))

AT(ck_cu_copy, from.memory_type, CUDA_MEMCPY2D, srcMemoryType)
AT(ck_cu_copy, from.device, CUDA_MEMCPY2D, srcDevice)
AT(ck_cu_copy, to.pitch, CUDA_MEMCPY2D, dstPitch)
AT(ck_cu_copy, rows, CUDA_MEMCPY2D, Height)
AT(ck_cu_resource, memory, CUDA_RESOURCE_DESC, res.pitch2D.devPtr)
AT(ck_cu_resource, channels, CUDA_RESOURCE_DESC, res.pitch2D.numChannels)
AT(ck_cu_resource, pitch, CUDA_RESOURCE_DESC, res.pitch2D.pitchInBytes)
AT(ck_cu_resource, flags, CUDA_RESOURCE_DESC, flags)
AT(ck_cu_sampling, filter_mode, CUDA_TEXTURE_DESC, filterMode)
AT(ck_cu_sampling, flags, CUDA_TEXTURE_DESC, flags)
