/* CUDA buffers and textures. A direct buffer is pinned memory that the GPU reaches in place. */
#include "cuda_backend.h"

static void *handle_of(CUdeviceptr address)
{
    return (void *)(uintptr_t)address;
}

bool ck_cu_allocate(ck_runtime *rt, ck_slot *slot)
{
    size_t size = slot->own.front + (slot->bytes ? slot->bytes : 1) + slot->own.back;
    CUdeviceptr address = 0;
    if (slot->direct ? !CK_CU(rt, slot, cuMemHostAlloc, &slot->staging, size,
                              CU_MEMHOSTALLOC_DEVICEMAP) ||
                           !CK_CU(rt, slot, cuMemHostGetDevicePointer_v2, &address, slot->staging, 0)
                     : !CK_CU(rt, slot, cuMemAlloc_v2, &address, size))
        return false;
    slot->own.whole = handle_of(address);
    slot->own.handle = handle_of(address + slot->own.front);
    return true;
}

static void release_texture(ck_runtime *rt, ck_slot *slot)
{
    if (!slot->helper_memory)
        return;
    cuStreamSynchronize(ck_cu_of(rt)->stream);
    if (slot->helper)
        cuTexObjectDestroy(ck_cu_address(slot->helper));
    cuMemFree_v2(ck_cu_address(slot->helper_memory));
    slot->helper = slot->helper_memory = NULL;
}

void ck_cu_release(ck_runtime *rt, ck_slot *slot)
{
    release_texture(rt, slot);
    if (slot->own.whole)
        cuStreamSynchronize(ck_cu_of(rt)->stream);
    if (slot->own.whole && !slot->direct)
        cuMemFree_v2(ck_cu_address(slot->own.whole));
    if (slot->staging)
        cuMemFreeHost(slot->staging);
}

bool ck_cu_stage(ck_runtime *rt, ck_slot *slot)
{
    return CK_CU(rt, slot, cuMemHostAlloc, &slot->staging, slot->bytes ? slot->bytes : 1, 0);
}

bool ck_cu_check_lent(ck_runtime *rt, ck_slot *slot, void *handle)
{
    int asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                   CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    unsigned type = 0;
    CUdeviceptr start = 0, address = ck_cu_address(handle);
    size_t size = 0;
    void *answers[] = {&type, &start, &size};
    struct ck_cu_known *known =
        &ck_cu_of(rt)->known[address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - CK_CU_KNOWN_BITS)];
    if (known->handle == handle && known->room >= slot->bytes)
        return true;
    if (cuPointerGetAttributes(CK_COUNT(asked), asked, answers, address) != CUDA_SUCCESS || !type)
        return ck_fail(rt, CROSSKERN_BAD_ARGUMENT,
                       "'%s' is a host pointer, which a CUDA kernel cannot use\n"
                       "hint: pass device memory here, or plain pointers to the library's run",
                       slot->buffer->name);
    known->handle = handle;
    known->room = address - start < size ? (size_t)(start + size - address) : SIZE_MAX;
    return ck_check_room(rt, slot, known->room);
}

bool ck_cu_write(ck_runtime *rt, ck_slot *slot, size_t offset, const void *data, size_t size)
{
    return CK_CU(rt, slot, cuMemcpyHtoDAsync_v2, ck_cu_address(slot->used.whole) + offset, data,
                 size, ck_cu_of(rt)->stream);
}

bool ck_cu_read(ck_runtime *rt, ck_slot *slot, size_t offset, void *data, size_t size, bool last)
{
    (void)last;
    return CK_CU(rt, slot, cuMemcpyDtoHAsync_v2, data, ck_cu_address(slot->used.whole) + offset,
                 size, ck_cu_of(rt)->stream);
}

bool ck_cu_fill(ck_runtime *rt, ck_slot *slot, ck_bits pattern)
{
    void *stream = ck_cu_of(rt)->stream;
    CUdeviceptr to = ck_cu_address(slot->used.handle);
    size_t size = ck_size_of(slot->buffer->type), count = slot->bytes / size;
    uint32_t low = (uint32_t)pattern, high = (uint32_t)(pattern >> 32);
    if (size == 1)
        return CK_CU(rt, slot, cuMemsetD8Async, to, (uint8_t)low, count, stream);
    if (size == 2)
        return CK_CU(rt, slot, cuMemsetD16Async, to, (uint16_t)low, count, stream);
    /* There is no 64-bit fill: the upper halves are a column of a two-column table. */
    return CK_CU(rt, slot, cuMemsetD32Async, to, low, slot->bytes / 4, stream) &&
           (low == high || CK_CU(rt, slot, cuMemsetD2D32Async, to + 4, size, high, 1, count, stream));
}

bool ck_cu_map(ck_runtime *rt, ck_slot *slot, bool reads, bool writes, size_t size)
{
    (void)rt, (void)reads, (void)writes, (void)size;
    slot->view = (char *)slot->staging + slot->own.front;
    return true;
}

bool ck_cu_unmap(ck_runtime *rt, ck_slot *slot)
{
    (void)rt, (void)slot;
    return true;
}

static bool create_texture(ck_runtime *rt, ck_slot *slot, size_t row_bytes)
{
    static const int formats[] = {
        [CK_U8] = CU_AD_FORMAT_UNSIGNED_INT8,   [CK_I8] = CU_AD_FORMAT_SIGNED_INT8,
        [CK_U16] = CU_AD_FORMAT_UNSIGNED_INT16, [CK_I16] = CU_AD_FORMAT_SIGNED_INT16,
        [CK_U32] = CU_AD_FORMAT_UNSIGNED_INT32, [CK_I32] = CU_AD_FORMAT_SIGNED_INT32,
        [CK_F16] = CU_AD_FORMAT_HALF,           [CK_F32] = CU_AD_FORMAT_FLOAT,
    };
    bool normalized = slot->buffer->image == CK_NORMALIZED_IMAGE;
    ck_cu_resource resource = {
        .type = CU_RESOURCE_TYPE_PITCH2D,
        .format = formats[slot->buffer->type],
        .channels = slot->axes == 2 ? 1 : (unsigned)slot->shape[2],
        .width = (size_t)slot->shape[1],
        .height = (size_t)slot->shape[0],
    };
    const ck_cu_sampling sampling = {
        .address_mode = {CU_TR_ADDRESS_MODE_CLAMP, CU_TR_ADDRESS_MODE_CLAMP},
        .filter_mode = normalized ? CU_TR_FILTER_MODE_LINEAR : CU_TR_FILTER_MODE_POINT,
        .flags = normalized ? 0 : CU_TRSF_READ_AS_INTEGER,
    };
    uint64_t texture = 0;
    release_texture(rt, slot);
    if (!CK_CU(rt, slot, cuMemAllocPitch_v2, &resource.memory, &resource.pitch, row_bytes,
               resource.height, 16))
        return false;
    slot->helper_memory = handle_of(resource.memory);
    slot->helper_bytes = resource.pitch;
    if (!CK_CU(rt, slot, cuTexObjectCreate, &texture, &resource, &sampling, NULL))
        return false;
    slot->helper = handle_of(texture);
    return true;
}

/* Images are tight rows, which kernels can write. A texture needs aligned ones, so it is a copy. */
bool ck_cu_update_texture(ck_runtime *rt, ck_slot *slot)
{
    if (!slot->bytes)
        return ck_fail(rt, CROSSKERN_BAD_ARGUMENT, "the image '%s' is empty", slot->buffer->name);
    size_t rows = (size_t)slot->shape[0], row_bytes = slot->bytes / rows;
    ck_bits shape = (ck_bits)slot->shape[0] << 32 | (ck_bits)slot->shape[1];
    if ((!slot->helper || slot->helper_key != shape) && !create_texture(rt, slot, row_bytes))
        return false;
    slot->helper_key = shape;
    const ck_cu_copy copy = {
        .from = {.memory_type = CU_MEMORYTYPE_DEVICE,
                 .device = ck_cu_address(slot->used.handle),
                 .pitch = row_bytes},
        .to = {.memory_type = CU_MEMORYTYPE_DEVICE,
               .device = ck_cu_address(slot->helper_memory),
               .pitch = slot->helper_bytes},
        .row_bytes = row_bytes,
        .rows = rows,
    };
    return CK_CU(rt, slot, cuMemcpy2DAsync_v2, &copy, ck_cu_of(rt)->stream);
}
