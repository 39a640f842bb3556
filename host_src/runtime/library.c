/* The calls behind a generated library. They neither print nor exit, and handles share nothing. */
#include "runtime.h"

#include <string.h>

static void *pointer_for(const ck_runtime *rt, const ck_slot *slot, const void *buffers)
{
    void *pointer;
    memcpy(&pointer, (const char *)buffers + (slot - rt->slots) * sizeof pointer, sizeof pointer);
    return pointer;
}

static void set_pointer(const ck_runtime *rt, const ck_slot *slot, void *buffers, void *pointer)
{
    memcpy((char *)buffers + (slot - rt->slots) * sizeof pointer, &pointer, sizeof pointer);
}

static bool is_exchanged(const ck_slot *slot)
{
    return slot->buffer->role < CK_CONSTANT;
}

void ck_defaults(const ck_program *program, void *params)
{
    for (int i = 0; i < program->value_count; i++) {
        const ck_value *value = &program->values[i];
        if (value->kind != CK_TUNE)
            memcpy((char *)params + value->offset, &value->preset, ck_size_of(value->type));
    }
}

static bool take_params(ck_runtime *rt, const void *params, const void *buffers)
{
    if (!params || !buffers)
        return ck_fail(rt, CROSSKERN_BAD_ARGUMENT, "an argument is NULL");
    for (int i = 0; i < rt->program->value_count; i++) {
        const ck_value *value = &rt->program->values[i];
        ck_bits bits = 0;
        if (value->kind == CK_TUNE)
            break;
        memcpy(&bits, (const char *)params + value->offset, ck_size_of(value->type));
        ck_set_value(rt, i, bits);
    }
    return ck_measure(rt);
}

static bool prepare(ck_runtime *rt, const void *params, const void *buffers)
{
    ck_restart_timeline(rt);
    rt->counts_unchecked = false;
    return take_params(rt, params, buffers) && ck_plan(rt);
}

static bool all_given(ck_runtime *rt, const void *buffers)
{
    CK_EACH_SLOT(rt, slot)
        if (is_exchanged(slot) && slot->bytes && !pointer_for(rt, slot, buffers))
            return ck_fail(rt, CROSSKERN_BAD_ARGUMENT, "'%s' is NULL", slot->buffer->name);
    return true;
}

static bool place_constant(ck_runtime *rt, ck_slot *slot, const void *given)
{
    return ck_fit(rt, slot) && (given ? ck_upload(rt, slot, given) : ck_upload_constant(rt, slot));
}

static bool complete(ck_runtime *rt)
{
    bool finished = ck_finish(rt);
    ck_settle_timeline(rt);
    return finished;
}

crosskern_status ck_open(ck_runtime **handle, const ck_program *program,
                         const crosskern_options *options)
{
    const crosskern_options defaults = {.device = NULL};
    ck_runtime *rt = *handle = ck_start(program, options ? options : &defaults);
    if (!rt)
        return CROSSKERN_NO_MEMORY;
    bool built = ck_begin_call(rt) && ck_build(rt);
    crosskern_status status = ck_end_call(rt);
    rt->is_open = built;
    return status;
}

static bool run(ck_runtime *rt, const void *buffers)
{
    CK_EACH_SLOT(rt, slot) {
        if (slot->buffer->role > CK_CONSTANT)
            break;
        const void *given = pointer_for(rt, slot, buffers);
        if (!is_exchanged(slot) ? !place_constant(rt, slot, given)
                                : !ck_fit(rt, slot) ||
                                      (ck_is_input(slot->buffer) && !ck_upload(rt, slot, given)))
            return false;
    }
    if (!ck_execute(rt) || !ck_count_rows(rt))
        return false;
    CK_EACH_SLOT(rt, slot) {
        bool last = slot + 1 == rt->slots + rt->program->buffer_count || !is_exchanged(slot + 1);
        if (ck_is_output(slot->buffer) &&
            !ck_download(rt, slot, pointer_for(rt, slot, buffers), last))
            return false;
    }
    return complete(rt);
}

crosskern_status ck_run(ck_runtime *rt, const void *params, const void *buffers)
{
    if (ck_begin_call(rt) && prepare(rt, params, buffers) && all_given(rt, buffers))
        run(rt, buffers);
    return ck_end_call(rt);
}

/* Shows every input and output, and tells the caller where they are. */
static bool show_all(ck_runtime *rt, void *buffers)
{
    CK_EACH_SLOT(rt, slot) {
        if (!is_exchanged(slot))
            break;
        if (!ck_fit(rt, slot) || !ck_show(rt, slot, false))
            return false;
        set_pointer(rt, slot, buffers, slot->view);
    }
    return complete(rt);
}

crosskern_status ck_map(ck_runtime *rt, const void *params, void *buffers)
{
    if (ck_begin_call(rt) && prepare(rt, params, buffers)) {
        CK_EACH_SLOT(rt, slot)
            if (slot->buffer->role <= CK_CONSTANT)
                set_pointer(rt, slot, buffers, NULL);
        show_all(rt, buffers);
    }
    return ck_end_call(rt);
}

static bool all_mapped(ck_runtime *rt, const void *buffers)
{
    CK_EACH_SLOT(rt, slot)
        if (is_exchanged(slot) &&
            (!slot->shown || !ck_fits(slot) || pointer_for(rt, slot, buffers) != slot->view))
            return ck_fail(rt, CROSSKERN_BAD_ARGUMENT,
                           "'%s' is not mapped for these params\nhint: map the buffers first, "
                           "and again after a change of size or a call of another kind",
                           slot->buffer->name);
    return true;
}

static bool run_mapped(ck_runtime *rt, const void *buffers)
{
    CK_EACH_SLOT(rt, slot)
        if (slot->buffer->role == CK_CONSTANT &&
            !place_constant(rt, slot, pointer_for(rt, slot, buffers)))
            return false;
    return ck_execute(rt) && ck_show_outputs(rt);
}

crosskern_status ck_run_mapped(ck_runtime *rt, const void *params, void *buffers)
{
    if (ck_begin_call(rt) && prepare(rt, params, buffers) && all_mapped(rt, buffers)) {
        run_mapped(rt, buffers);
        ck_set_step(rt, CK_NO_STEP);
        show_all(rt, buffers); /* after a failure too, so that the next frame has somewhere to go */
    }
    return ck_end_call(rt);
}

static bool borrow(ck_runtime *rt, ck_slot *slot, void *handle)
{
    if (!handle)
        return is_exchanged(slot) ? ck_fit(rt, slot) : place_constant(rt, slot, NULL);
    if (!ck_drop_view(rt, slot) || !rt->backend->check_lent(rt, slot, handle))
        return false;
    ck_use(rt, slot, (ck_memory){.whole = handle, .handle = handle});
    return true;
}

static bool enqueue(ck_runtime *rt, const void *buffers)
{
    CK_EACH_SLOT(rt, slot)
        if (slot->buffer->role <= CK_CONSTANT && !borrow(rt, slot, pointer_for(rt, slot, buffers)))
            return false;
    return rt->counts_unchecked = ck_execute(rt);
}

crosskern_status ck_enqueue(ck_runtime *rt, const void *params, const void *buffers)
{
    if (ck_begin_call(rt) && prepare(rt, params, buffers) && all_given(rt, buffers))
        enqueue(rt, buffers);
    return ck_end_call(rt);
}

crosskern_status ck_wait(ck_runtime *rt)
{
    if (ck_begin_call(rt)) {
        if (!rt->counts_unchecked || ck_count_rows(rt))
            complete(rt);
        rt->counts_unchecked = false;
    }
    return ck_end_call(rt);
}

size_t ck_bytes(ck_runtime *rt, const void *params, const char *buffer)
{
    size_t bytes = 0;
    if (ck_begin_call(rt) && take_params(rt, params, buffer)) {
        int index = ck_find_buffer(rt->program, buffer);
        if (index < 0)
            ck_fail(rt, CROSSKERN_BAD_ARGUMENT, "there is no buffer '%s'", buffer);
        else
            bytes = rt->slots[index].bytes;
    }
    ck_end_call(rt);
    return bytes;
}

size_t ck_events(const ck_runtime *rt, const crosskern_event **events)
{
    if (events)
        *events = rt ? rt->events : NULL;
    return rt ? rt->event_count : 0;
}

const char *ck_device_name(const ck_runtime *rt)
{
    return rt ? rt->device.name : "";
}

const char *ck_error(const ck_runtime *rt)
{
    return rt ? rt->message : "there is no handle: out of memory, or never opened";
}
