/* OpenCL buffers and images. */
#include "opencl.h"

#include <stdlib.h>
#include <string.h>

enum { LARGEST_SEED = 1 << 20 };

static const size_t ORIGIN[3] = {0, 0, 0};

#define REGION(slot) ((const size_t[3]){(size_t)(slot)->shape[1], (size_t)(slot)->shape[0], 1})

static cl_mem create_buffer(ck_runtime *rt, const ck_slot *slot, cl_mem_flags flags, size_t size,
                            void *content)
{
    cl_int code;
    cl_mem made = clCreateBuffer(ck_cl_of(rt)->context, flags, size ? size : 1, content, &code);
    return ck_cl_check(rt, code, "clCreateBuffer", slot) ? made : NULL;
}

static cl_mem create_image(ck_runtime *rt, const ck_slot *slot)
{
    static const cl_channel_type plain[] = {
        [CK_U8] = CL_UNSIGNED_INT8,   [CK_I8] = CL_SIGNED_INT8,   [CK_U16] = CL_UNSIGNED_INT16,
        [CK_I16] = CL_SIGNED_INT16,   [CK_U32] = CL_UNSIGNED_INT32, [CK_I32] = CL_SIGNED_INT32,
        [CK_F16] = CL_HALF_FLOAT,     [CK_F32] = CL_FLOAT,
    };
    static const cl_channel_type normalized[] = {
        [CK_U8] = CL_UNORM_INT8, [CK_I8] = CL_SNORM_INT8,
        [CK_U16] = CL_UNORM_INT16, [CK_I16] = CL_SNORM_INT16,
    };
    const ck_buffer *buffer = slot->buffer;
    const cl_image_format format = {
        slot->axes == 2 ? CL_R : slot->shape[2] == 2 ? CL_RG : CL_RGBA,
        (buffer->image == CK_PLAIN_IMAGE ? plain : normalized)[buffer->type],
    };
    size_t width = (size_t)slot->shape[1], height = (size_t)slot->shape[0];
    cl_context context = ck_cl_of(rt)->context;
    cl_int code;
#if CL_TARGET_OPENCL_VERSION >= 120
    const cl_image_desc shape = {
        .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = width, .image_height = height};
    cl_mem made = clCreateImage(context, CL_MEM_READ_WRITE, &format, &shape, NULL, &code);
#else
    cl_mem made = clCreateImage2D(context, CL_MEM_READ_WRITE, &format, width, height, 0, NULL, &code);
#endif
    if (code == CL_INVALID_OPERATION)
        ck_fail(rt, CROSSKERN_UNSUPPORTED, "'%s' is an image, and %s has no images", buffer->name,
                rt->device.name);
    return ck_cl_check(rt, code, "creating an image", slot) ? made : NULL;
}

bool ck_cl_allocate(ck_runtime *rt, ck_slot *slot)
{
    ck_memory *own = &slot->own;
    /* On Mali only memory that the driver allocates for the CPU is mapped without a copy. */
    cl_mem_flags flags = CL_MEM_READ_WRITE | (slot->direct ? CL_MEM_ALLOC_HOST_PTR : 0);
    own->handle = own->whole =
        slot->buffer->image
            ? create_image(rt, slot)
            : create_buffer(rt, slot, flags, own->front + slot->bytes + own->back, NULL);
    if (!own->whole || !own->front)
        return own->whole != NULL;
    const cl_buffer_region region = {own->front, slot->bytes + own->back};
    cl_int code;
    own->handle = clCreateSubBuffer(own->whole, CL_MEM_READ_WRITE, CL_BUFFER_CREATE_TYPE_REGION,
                                    &region, &code);
    return ck_cl_check(rt, code, "clCreateSubBuffer", slot);
}

void ck_cl_release(ck_runtime *rt, ck_slot *slot)
{
    if (slot->staging)
        clEnqueueUnmapMemObject(ck_cl_of(rt)->queue, slot->staging_memory, slot->staging, 0, NULL,
                                NULL);
    void *held[] = {slot->staging_memory, slot->helper, slot->lent,
                    slot->own.front ? slot->own.handle : NULL, slot->own.whole};
    for (int i = 0; i < CK_COUNT(held); i++)
        if (held[i])
            clReleaseMemObject(held[i]);
}

/* A buffer that stays mapped is OpenCL's way to get pinned memory. */
bool ck_cl_stage(ck_runtime *rt, ck_slot *slot)
{
    size_t size = slot->bytes ? slot->bytes : 1;
    cl_int code;
    if (!slot->staging_memory &&
        !(slot->staging_memory = create_buffer(rt, slot, CL_MEM_ALLOC_HOST_PTR, size, NULL)))
        return false;
    slot->staging = clEnqueueMapBuffer(ck_cl_of(rt)->queue, slot->staging_memory, CL_TRUE,
                                       CL_MAP_READ | CL_MAP_WRITE, 0, size, 0, NULL, NULL, &code);
    return ck_cl_check(rt, code, "clEnqueueMapBuffer", slot);
}

/* The last one is retained, so that an equal handle is certain to be the same buffer. */
bool ck_cl_check_lent(ck_runtime *rt, ck_slot *slot, void *handle)
{
    if (handle != slot->lent) {
        size_t size = 0;
        if (clGetMemObjectInfo(handle, CL_MEM_SIZE, sizeof size, &size, NULL) != CL_SUCCESS ||
            clRetainMemObject(handle) != CL_SUCCESS)
            return ck_fail(rt, CROSSKERN_BAD_ARGUMENT, "'%s' is not a cl_mem", slot->buffer->name);
        if (slot->lent)
            clReleaseMemObject(slot->lent);
        slot->lent = handle;
        slot->lent_bytes = size;
        slot->changed = ++rt->epoch;
    }
    return ck_check_room(rt, slot, slot->lent_bytes);
}

bool ck_cl_write(ck_runtime *rt, ck_slot *slot, size_t offset, const void *data, size_t size)
{
    cl_command_queue queue = ck_cl_of(rt)->queue;
    if (slot->buffer->image)
        return CK_CL(rt, slot, clEnqueueWriteImage, queue, slot->used.whole, CL_FALSE, ORIGIN,
                     REGION(slot), 0, 0, data, 0, NULL, ck_cl_event(rt));
    return CK_CL(rt, slot, clEnqueueWriteBuffer, queue, slot->used.whole, CL_FALSE, offset, size,
                 data, 0, NULL, ck_cl_event(rt));
}

/* NVIDIA's blocking read is far quicker than a read and a finish. */
bool ck_cl_read(ck_runtime *rt, ck_slot *slot, size_t offset, void *data, size_t size, bool last)
{
    cl_command_queue queue = ck_cl_of(rt)->queue;
    if (slot->buffer->image) {
        size_t rows = size / (slot->bytes / (size_t)slot->shape[0]);
        const size_t region[3] = {(size_t)slot->shape[1], rows, 1};
        return CK_CL(rt, slot, clEnqueueReadImage, queue, slot->used.whole, last, ORIGIN, region,
                     0, 0, data, 0, NULL, ck_cl_event(rt));
    }
    return CK_CL(rt, slot, clEnqueueReadBuffer, queue, slot->used.whole, last, offset, size,
                 data, 0, NULL, ck_cl_event(rt));
}

/* A buffer full of the pattern, kept as the slot's helper. */
static cl_mem seed_for(ck_runtime *rt, ck_slot *slot, ck_bits pattern, size_t size)
{
    if (slot->helper && slot->helper_key == pattern && slot->helper_bytes == size)
        return slot->helper;
    size_t count = size / sizeof pattern + 1;
    ck_bits *content = ck_allocate(rt, count, sizeof pattern);
    if (!content)
        return NULL;
    for (size_t i = 0; i < count; i++)
        content[i] = pattern;
    if (slot->helper)
        clReleaseMemObject(slot->helper);
    slot->helper = create_buffer(rt, slot, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, size, content);
    slot->helper_key = pattern;
    slot->helper_bytes = size;
    free(content);
    return slot->helper;
}

bool ck_cl_fill(ck_runtime *rt, ck_slot *slot, ck_bits pattern)
{
    cl_command_queue queue = ck_cl_of(rt)->queue;
    cl_mem whole = slot->used.whole;
    size_t front = slot->used.front, bytes = slot->bytes;
    if (slot->buffer->image)
        return seed_for(rt, slot, pattern, bytes) &&
               CK_CL(rt, slot, clEnqueueCopyBufferToImage, queue, slot->helper, whole, 0, ORIGIN,
                     REGION(slot), 0, NULL, ck_cl_event(rt));
#if CL_TARGET_OPENCL_VERSION >= 120
    size_t width = sizeof pattern;
    while (bytes % width)
        width /= 2;
    return CK_CL(rt, slot, clEnqueueFillBuffer, queue, whole, &pattern, width, front, bytes, 0, NULL,
                 ck_cl_event(rt));
#else
    /* OpenCL 1.1 has no fill. Copy a seed in, then double it: nothing waits or compiles. */
    size_t done = bytes < LARGEST_SEED ? bytes : LARGEST_SEED;
    bool fine = seed_for(rt, slot, pattern, done) &&
                CK_CL(rt, slot, clEnqueueCopyBuffer, queue, slot->helper, whole, 0, front, done, 0,
                      NULL, ck_cl_event(rt));
    for (; fine && done < bytes; done *= 2)
        fine = CK_CL(rt, slot, clEnqueueCopyBuffer, queue, whole, whole, front, front + done,
                     done < bytes - done ? done : bytes - done, 0, NULL, ck_cl_event(rt));
    return fine;
#endif
}

bool ck_cl_map(ck_runtime *rt, ck_slot *slot, bool reads, bool writes, size_t size)
{
    cl_map_flags flags = (reads ? CL_MAP_READ : 0) | (writes ? CL_MAP_WRITE : 0);
    cl_int code;
    slot->view = clEnqueueMapBuffer(ck_cl_of(rt)->queue, slot->own.whole, CL_FALSE, flags,
                                    slot->own.front, size, 0, NULL, ck_cl_event(rt), &code);
    return ck_cl_check(rt, code, "clEnqueueMapBuffer", slot);
}

bool ck_cl_unmap(ck_runtime *rt, ck_slot *slot)
{
    return CK_CL(rt, slot, clEnqueueUnmapMemObject, ck_cl_of(rt)->queue, slot->own.whole,
                 slot->view, 0, NULL, ck_cl_event(rt));
}
