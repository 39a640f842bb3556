/* The sizes of buffers, their memory, and what they hold when a call starts. */
#include "runtime.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { FRONT_GUARD = 4096, SMALLEST_BACK_GUARD = 64 << 10, LARGEST_BACK_GUARD = 1 << 20 };

bool ck_measure_slot(ck_runtime *rt, ck_slot *slot)
{
    const ck_buffer *buffer = slot->buffer;
    const int64_t too_many = (int64_t)INT32_MAX + 1;
    int64_t count = 1;
    for (int axis = 0; axis < slot->axes; axis++) {
        int64_t *size = &slot->shape[axis];
        if (!ck_evaluate(rt, buffer->shape[axis], size))
            return false;
        if (*size < 0)
            return ck_fail(rt, CROSSKERN_BAD_ARGUMENT, "the size '%s' of '%s' is %" PRId64,
                           buffer->shape[axis], buffer->name, *size);
        count *= *size < too_many ? *size : too_many;
        count = count < too_many ? count : too_many;
    }
    if (count == too_many)
        return ck_fail(rt, CROSSKERN_BAD_ARGUMENT,
                       "'%s' would have more values than an int can index\n"
                       "hint: work on smaller pieces", buffer->name);
    uint64_t bytes = (uint64_t)count * ck_size_of(buffer->type);
    uint64_t most = rt->device.largest_buffer < SIZE_MAX / 2 ? rt->device.largest_buffer
                                                             : SIZE_MAX / 2;
    if (bytes > most)
        return ck_fail(rt, CROSSKERN_NO_MEMORY,
                       "'%s' needs %" PRIu64 " MiB, and %s allows %" PRIu64
                       " MiB of memory in one buffer\nhint: work on smaller pieces",
                       buffer->name, bytes >> 20, rt->device.name, most >> 20);
    slot->bytes = slot->valid_bytes = (size_t)bytes;
    return true;
}

bool ck_measure(ck_runtime *rt)
{
    if (rt->measured)
        return true;
    for (int i = 0; i < rt->program->value_count; i++)
        if (rt->program->values[i].kind == CK_DIMENSION && (int32_t)rt->values[i] < 1)
            return ck_fail(rt, CROSSKERN_BAD_ARGUMENT,
                           "the dimension '%s' is %d\nhint: give each dimension, as at least 1",
                           rt->program->values[i].name, (int)(int32_t)rt->values[i]);
    for (int i = 0; i < rt->program->precondition_count; i++) {
        ck_expression precondition = rt->program->preconditions[i];
        int64_t holds;
        if (!ck_evaluate(rt, precondition, &holds) || !holds)
            return ck_fail(rt, CROSSKERN_BAD_ARGUMENT, "the program needs %s",
                           precondition);
    }
    CK_EACH_SLOT(rt, slot)
        if (!ck_measure_slot(rt, slot))
            return false;
    return rt->measured = true;
}

bool ck_check_room(ck_runtime *rt, const ck_slot *slot, size_t lent_bytes)
{
    return lent_bytes >= slot->bytes ||
           ck_fail(rt, CROSSKERN_BAD_ARGUMENT, "'%s' needs %zu bytes, and its device buffer has %zu",
                   slot->buffer->name, slot->bytes, lent_bytes);
}

bool ck_fits(const ck_slot *slot)
{
    return slot->own.whole && memcmp(slot->shape, slot->own_shape, sizeof slot->shape) == 0;
}

void ck_release(ck_runtime *rt, ck_slot *slot)
{
    slot->used = slot->own;
    ck_drop_view(rt, slot);
    rt->backend->release(rt, slot);
    slot->own = slot->used = (ck_memory){0};
    slot->view = slot->staging = slot->staging_memory = slot->helper = slot->helper_memory = NULL;
    slot->lent = NULL;
    slot->filled = false;
}

static bool wants_guards(const ck_runtime *rt, const ck_slot *slot)
{
    return rt->guarded && !slot->buffer->image;
}

static bool allocate(ck_runtime *rt, ck_slot *slot)
{
    ck_release(rt, slot);
    slot->changed = ++rt->epoch;
    if (wants_guards(rt, slot)) {
        /* A grid that is too large overshoots by a share of the buffer. */
        size_t back = SMALLEST_BACK_GUARD + slot->bytes;
        slot->own.front = rt->device.alignment > FRONT_GUARD ? rt->device.alignment : FRONT_GUARD;
        slot->own.back = back < LARGEST_BACK_GUARD ? back : LARGEST_BACK_GUARD;
    }
    slot->direct = rt->device.shares_memory && !slot->buffer->image &&
                   (ck_is_input(slot->buffer) || ck_is_output(slot->buffer));
    memcpy(slot->own_shape, slot->shape, sizeof slot->shape);
    if (!rt->backend->allocate(rt, slot)) {
        ck_release(rt, slot);
        return false;
    }
    slot->used = slot->own;
    return true;
}

/* Moves a buffer between guards with its content, which may be state or a kept input. */
static bool add_guards(ck_runtime *rt, ck_slot *slot)
{
    bool filled = slot->filled;
    void *content = ck_allocate(rt, slot->bytes, 1);
    slot->valid_bytes = slot->bytes;
    bool moved = content && ck_download(rt, slot, content, true) && ck_finish(rt) &&
                 allocate(rt, slot) && ck_upload(rt, slot, content) && ck_finish(rt);
    free(content);
    slot->filled = filled && moved;
    return moved;
}

void ck_use(ck_runtime *rt, ck_slot *slot, ck_memory memory)
{
    if (slot->used.handle != memory.handle)
        slot->changed = ++rt->epoch;
    slot->used = memory;
}

/* Makes the slot use its own memory, of the shape that is wanted now. */
bool ck_fit(ck_runtime *rt, ck_slot *slot)
{
    if (!ck_fits(slot))
        return allocate(rt, slot);
    ck_use(rt, slot, slot->own);
    return !wants_guards(rt, slot) || slot->own.front || add_guards(rt, slot);
}

/* Fits scratch and state. State is one whole: a new shape for a part starts all of it afresh. */
bool ck_fit_rest(ck_runtime *rt)
{
    CK_EACH_SLOT(rt, slot) {
        if (slot->buffer->role < CK_SCRATCH || ck_fits(slot))
            continue;
        ck_release(rt, slot);
        if (slot->buffer->role == CK_STATE)
            ck_reset(rt);
    }
    CK_EACH_SLOT(rt, slot)
        if (slot->buffer->role >= CK_SCRATCH && !ck_fit(rt, slot))
            return false;
    return true;
}

void ck_reset(ck_runtime *rt)
{
    if (!rt || !rt->is_open)
        return;
    CK_EACH_SLOT(rt, slot)
        if (slot->buffer->role >= CK_SCRATCH)
            slot->filled = false;
}

static bool initialize(ck_runtime *rt, ck_slot *slot)
{
    const ck_buffer *buffer = slot->buffer;
    if (ck_is_input(buffer) || buffer->role == CK_CONSTANT)
        return true;
    if (buffer->role == CK_STATE || buffer->init == CK_INIT_ONCE)
        return slot->filled || (slot->filled = ck_fill(rt, slot, buffer->fill));
    if (buffer->init == CK_INIT_FILL)
        return ck_fill(rt, slot, buffer->fill);
    return !rt->guarded || ck_fill(rt, slot, rt->poison * UINT64_C(0x0101010101010101));
}

bool ck_initialize(ck_runtime *rt)
{
    CK_EACH_SLOT(rt, slot)
        if (!ck_hide(rt, slot) || !initialize(rt, slot))
            return false;
    return !rt->guarded || ck_set_guards(rt);
}
