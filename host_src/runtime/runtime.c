/* A runtime's life, its values and its errors. */
#undef _GNU_SOURCE
#define _GNU_SOURCE
#include "runtime.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

__attribute__((format(printf, 2, 0))) static void say(ck_runtime *rt, const char *format,
                                                      va_list arguments)
{
    size_t used = strlen(rt->message);
    vsnprintf(rt->message + used, sizeof rt->message - used, format, arguments);
}

void ck_fail_more(ck_runtime *rt, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(rt, format, arguments);
    va_end(arguments);
}

bool ck_fail(ck_runtime *rt, crosskern_status status, const char *format, ...)
{
    if (rt->status != CROSSKERN_OK)
        return false;
    rt->status = status;
    rt->failed_step = rt->step;
    if (rt->step != CK_NO_STEP) {
        const ck_step *step = &rt->program->steps[rt->step];
        if (step->kernel)
            ck_fail_more(rt, "step '%s': ", step->kernel);
        else
            ck_fail_more(rt, "the repeat while '%s': ", step->repeat_while);
    }
    va_list arguments;
    va_start(arguments, format);
    say(rt, format, arguments);
    va_end(arguments);
    return false;
}

void ck_clear_failure(ck_runtime *rt)
{
    ck_set_step(rt, CK_NO_STEP);
    rt->status = CROSSKERN_OK;
    rt->failed_step = CK_NO_STEP;
    rt->message[0] = '\0';
}

void *ck_allocate(ck_runtime *rt, size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        ck_fail(rt, CROSSKERN_NO_MEMORY, "out of memory for %zu bytes", count * size);
    return memory;
}

uint64_t ck_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

int ck_find_value(const ck_program *program, const char *name, size_t length)
{
    for (int i = 0; i < program->value_count; i++)
        if (strncmp(program->values[i].name, name, length) == 0 && !program->values[i].name[length])
            return i;
    return -1;
}

int ck_find_buffer(const ck_program *program, const char *name)
{
    for (int i = 0; name && i < program->buffer_count; i++)
        if (strcmp(program->buffers[i].name, name) == 0)
            return i;
    return -1;
}

void ck_set_value(ck_runtime *rt, int index, ck_bits bits)
{
    const ck_value *value = &rt->program->values[index];
    bits &= ~(ck_bits)0 >> (64 - 8 * ck_size_of(value->type));
    if (rt->values[index] == bits)
        return;
    rt->values[index] = bits;
    rt->values_changed = ++rt->epoch;
    if (ck_kind_of(value->type) != 'f')
        rt->measured = rt->planned = false;
    if (value->kind == CK_TUNE)
        rt->variant = NULL;
}

static bool link_step(ck_runtime *rt, const ck_step *step, ck_launch *launch)
{
    launch->flag = ck_find_buffer(rt->program, step->repeat_while);
    while (launch->axes < 3 && step->global[launch->axes])
        launch->axes++;
    if (!(launch->args = ck_allocate(rt, (size_t)step->arg_count, sizeof *launch->args)))
        return false;
    for (int i = 0; i < step->arg_count; i++) {
        const ck_argument *argument = &step->args[i];
        launch->args[i].index =
            argument->kind == CK_ARG_PARAM
                ? ck_find_value(rt->program, argument->text, strlen(argument->text))
                : ck_find_buffer(rt->program, argument->text);
    }
    return true;
}

/* Turns the names in the program's tables into indices. */
static bool link_tables(ck_runtime *rt)
{
    const ck_program *program = rt->program;
    if (!(rt->values = ck_allocate(rt, (size_t)program->value_count, sizeof *rt->values)) ||
        !(rt->slots = ck_allocate(rt, (size_t)program->buffer_count, sizeof *rt->slots)) ||
        !(rt->launches = ck_allocate(rt, (size_t)program->step_count, sizeof *rt->launches)))
        return false;
    const int32_t *tune = program->kernels->tune;
    for (int i = 0; i < program->value_count; i++) {
        const ck_value *value = &program->values[i];
        ck_set_value(rt, i, value->kind == CK_TUNE ? (ck_bits)*tune++ : value->preset);
    }
    CK_EACH_SLOT(rt, slot) {
        slot->buffer = &program->buffers[slot - rt->slots];
        slot->counter = ck_find_buffer(program, slot->buffer->length);
        while (slot->axes < CK_MOST_AXES && slot->buffer->shape[slot->axes])
            slot->axes++;
    }
    for (int i = 0; i < program->step_count; i++)
        if (!link_step(rt, &program->steps[i], &rt->launches[i]))
            return false;
    return true;
}

/* Opens the device and builds nothing yet. Look at the result's status. */
ck_runtime *ck_start(const ck_program *program, const crosskern_options *options)
{
    ck_runtime *rt = calloc(1, sizeof *rt);
    if (!rt)
        return NULL;
    rt->step = rt->failed_step = CK_NO_STEP;
    if (program->tables_version != CK_TABLES_VERSION) {
        ck_fail(rt, CROSSKERN_UNSUPPORTED,
                "this application links libraries from different versions of crosskern\n"
                "hint: build them all with one version, or link the shared libraries");
        return rt;
    }
    rt->program = program;
    rt->backend = program->backend;
    rt->code = program->kernels->code;
    rt->code_size = program->kernels->size;
    rt->timing = options->timing;
    rt->epoch = 1;
    if (options->cache_folder)
        rt->cache_folder = strdup(options->cache_folder);
    rt->is_open = link_tables(rt) && rt->backend->open(rt, options);
    if (program->board.memory != CK_ASK_DEVICE)
        rt->device.shares_memory = program->board.memory == CK_SHARED_MEMORY;
    return rt;
}

bool ck_begin_call(ck_runtime *rt)
{
    if (!rt || !rt->is_open)
        return false;
    ck_clear_failure(rt);
    return !rt->backend->enter || rt->backend->enter(rt);
}

crosskern_status ck_end_call(ck_runtime *rt)
{
    if (!rt)
        return CROSSKERN_BAD_ARGUMENT;
    if (!rt->is_open)
        return rt->status;
    ck_set_step(rt, CK_NO_STEP);
    if (rt->status != CROSSKERN_OK) {
        /* Nothing may go on using the caller's memory, and kernels may not have cleaned up. */
        ck_finish(rt);
        CK_EACH_SLOT(rt, slot)
            if (slot->buffer->role != CK_STATE)
                slot->filled = false;
    }
    if (rt->backend->leave)
        rt->backend->leave(rt);
    return rt->status;
}

void ck_close(ck_runtime *rt)
{
    if (!rt)
        return;
    if (ck_begin_call(rt)) {
        rt->timing = false;
        ck_finish(rt);
        CK_EACH_SLOT(rt, slot)
            ck_release(rt, slot);
        ck_discard_variants(rt);
        ck_end_call(rt);
    }
    if (rt->api)
        rt->backend->close(rt);
    for (int i = 0; rt->launches && i < rt->program->step_count; i++)
        free(rt->launches[i].args);
    free(rt->launches);
    free(rt->slots);
    free(rt->values);
    free(rt->events);
    free(rt->cache_folder);
    free(rt);
}
