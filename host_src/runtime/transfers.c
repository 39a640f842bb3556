/* Moving data. A buffer is shown to the CPU in place where the GPU shares its memory, and through
 * pinned memory elsewhere. */
#include "runtime.h"

#include <inttypes.h>
#include <string.h>

static bool write_whole(ck_runtime *rt, ck_slot *slot, const void *data)
{
    return !slot->bytes ||
           (ck_open_mark(rt, CROSSKERN_UPLOAD, slot->buffer->name) &&
            ck_close_mark(rt, rt->backend->write(rt, slot, slot->used.front, data, slot->bytes)));
}

static bool read_valid(ck_runtime *rt, ck_slot *slot, void *data, bool last)
{
    return !slot->valid_bytes ||
           (ck_open_mark(rt, CROSSKERN_DOWNLOAD, slot->buffer->name) &&
            ck_close_mark(rt, rt->backend->read(rt, slot, slot->used.front, data,
                                                slot->valid_bytes, last)));
}

bool ck_upload(ck_runtime *rt, ck_slot *slot, const void *data)
{
    slot->filled = false;
    return ck_drop_view(rt, slot) && write_whole(rt, slot, data);
}

bool ck_upload_constant(ck_runtime *rt, ck_slot *slot)
{
    const ck_buffer *buffer = slot->buffer;
    if (slot->filled && !buffer->may_change)
        return true;
    for (int axis = 0; axis < slot->axes; axis++)
        if (slot->shape[axis] != buffer->content_shape[axis])
            return ck_fail(rt, CROSSKERN_BAD_ARGUMENT,
                           "'%s' is %" PRId64 ", and the constant '%s' was built with %" PRId64
                           "\nhint: pass a '%s' of your own with it", buffer->shape[axis],
                           slot->shape[axis], buffer->name, buffer->content_shape[axis],
                           buffer->name);
    return slot->filled = ck_upload(rt, slot, buffer->content);
}

bool ck_download(ck_runtime *rt, ck_slot *slot, void *data, bool last)
{
    return ck_hide(rt, slot) && read_valid(rt, slot, data, last);
}

bool ck_fill(ck_runtime *rt, ck_slot *slot, ck_bits value)
{
    size_t bits = 8 * ck_size_of(slot->buffer->type);
    for (value &= ~(ck_bits)0 >> (64 - bits); bits < 64; bits *= 2)
        value |= value << bits;
    return !slot->bytes || (ck_open_mark(rt, CROSSKERN_FILL, slot->buffer->name) &&
                            ck_close_mark(rt, rt->backend->fill(rt, slot, value)));
}

/* Sets `view`. The CPU may write to an input's; `with_result` brings what the kernels wrote. */
bool ck_show(ck_runtime *rt, ck_slot *slot, bool with_result)
{
    bool writes = slot->buffer->role != CK_OUTPUT;
    if (slot->shown)
        return true;
    if (!slot->direct) {
        if (!slot->staging && !rt->backend->stage(rt, slot))
            return false;
        slot->view = slot->staging;
        return slot->shown = !with_result || read_valid(rt, slot, slot->view, false);
    }
    if (with_result && !ck_open_mark(rt, CROSSKERN_DOWNLOAD, slot->buffer->name))
        return false;
    slot->shown = rt->backend->map(rt, slot, ck_is_output(slot->buffer), writes,
                                   slot->bytes ? slot->bytes : 1);
    return ck_close_mark(rt, slot->shown);
}

bool ck_show_outputs(ck_runtime *rt)
{
    if (!ck_count_rows(rt))
        return false;
    CK_EACH_SLOT(rt, slot)
        if (ck_is_output(slot->buffer) && !ck_show(rt, slot, true))
            return false;
    return true;
}

/* Hands a shown buffer back to the device, with what the CPU wrote. */
bool ck_hide(ck_runtime *rt, ck_slot *slot)
{
    bool written = slot->buffer->role != CK_OUTPUT;
    if (!slot->shown)
        return true;
    slot->shown = false;
    if (!slot->direct)
        return !written || write_whole(rt, slot, slot->view);
    return (!written || ck_open_mark(rt, CROSSKERN_UPLOAD, slot->buffer->name)) &&
           ck_close_mark(rt, rt->backend->unmap(rt, slot));
}

/* Hands a shown buffer back when what the CPU wrote there is of no use. */
bool ck_drop_view(ck_runtime *rt, ck_slot *slot)
{
    bool mapped = slot->shown && slot->direct;
    slot->shown = false;
    return !mapped || rt->backend->unmap(rt, slot);
}

bool ck_read_count(ck_runtime *rt, ck_slot *slot)
{
    return ck_await_marks(rt) &&
           rt->backend->read(rt, slot, slot->used.front, &slot->count, sizeof slot->count, true);
}

/* Sets each output's `valid_bytes`. It waits for the device if any has a length. */
bool ck_count_rows(ck_runtime *rt)
{
    bool counted = false;
    CK_EACH_SLOT(rt, slot) {
        if (slot->counter >= 0 && !ck_read_count(rt, &rt->slots[slot->counter]))
            return false;
        counted |= slot->counter >= 0;
    }
    if (!counted)
        return true;
    if (!ck_finish(rt))
        return false;
    CK_EACH_SLOT(rt, slot) {
        if (slot->counter < 0)
            continue;
        const ck_slot *counter = &rt->slots[slot->counter];
        int64_t rows = counter->count;
        if (counter->buffer->type == CK_I32)
            rows = (int32_t)counter->count;
        if (rows < 0 || rows > slot->shape[0])
            return ck_fail(rt, CROSSKERN_OVERFLOW,
                           "'%s' has room for %" PRId64 " rows, and '%s' is %" PRId64
                           "\nhint: raise '%s'; or, if the count is wrong, give '%s' init = 0",
                           slot->buffer->name, slot->shape[0], counter->buffer->name, rows,
                           slot->buffer->shape[0], counter->buffer->name);
        slot->valid_rows = rows;
        slot->valid_bytes = rows ? slot->bytes / (size_t)slot->shape[0] * (size_t)rows : 0;
    }
    return true;
}
