/* Built kernels, kept by their code and options so that tuning builds each set once. */
#include "runtime.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEFINE_BYTES = 96 }; /* " -D", a name, "=" and an int */

/* A tune value that the code does not mention only changes launches, and needs no new build. */
static char *options_now(ck_runtime *rt)
{
    const ck_program *program = rt->program;
    const char *fixed = program->options ? program->options : "";
    size_t used = strlen(fixed), room = used + (size_t)program->value_count * DEFINE_BYTES + 1;
    char *options = ck_allocate(rt, room, 1);
    if (!options)
        return NULL;
    memcpy(options, fixed, used);
    for (int i = 0; rt->backend->compiles && i < program->value_count; i++) {
        const ck_value *value = &program->values[i];
        if (value->kind == CK_TUNE && (ck_mentions(rt->code, rt->code_size, value->name) ||
                                       ck_mentions(fixed, strlen(fixed), value->name)))
            used += (size_t)snprintf(options + used, room - used, " -D%s=%d", value->name,
                                     (int)(int32_t)rt->values[i]);
    }
    return options;
}

static uint64_t key_of(const ck_runtime *rt, const char *options)
{
    return ck_hash(ck_hash(0, options, strlen(options)), rt->code, rt->code_size);
}

static void discard(ck_runtime *rt, ck_variant *variant)
{
    if (variant->kernels)
        rt->backend->discard(rt, variant);
    free(variant->kernels);
    *variant = (ck_variant){0};
}

static bool use(ck_runtime *rt, ck_variant *variant)
{
    rt->variant = variant;
    rt->planned = false;
    variant->last_used = ++rt->epoch;
    /* The last kernel may have been a faulty one that did not leave its zeros. */
    CK_EACH_SLOT(rt, slot)
        if (slot->buffer->init == CK_INIT_ONCE)
            slot->filled = false;
    return true;
}

/* Whether the kernels for the present code and tune values are at hand without a build. */
static bool has_variant(ck_runtime *rt)
{
    if (rt->variant)
        return true;
    char *options = options_now(rt);
    if (!options)
        return false;
    uint64_t key = key_of(rt, options);
    free(options);
    for (int i = 0; i < CK_MOST_VARIANTS; i++)
        if (rt->variants[i].kernels && rt->variants[i].key == key)
            return use(rt, &rt->variants[i]);
    return false;
}

bool ck_build(ck_runtime *rt)
{
    if (has_variant(rt))
        return true;
    ck_variant *variant = rt->variants;
    for (int i = 1; i < CK_MOST_VARIANTS; i++)
        if (rt->variants[i].last_used < variant->last_used)
            variant = &rt->variants[i];
    discard(rt, variant);
    char *options = options_now(rt);
    variant->kernels = ck_allocate(rt, (size_t)rt->program->step_count, sizeof *variant->kernels);
    bool built = false;
    if (options && variant->kernels) {
        variant->key = key_of(rt, options);
        built = rt->backend->build(rt, variant, options);
    }
    free(options);
    ck_set_step(rt, CK_NO_STEP);
    if (!built)
        discard(rt, variant);
    return built && use(rt, variant);
}

void ck_discard_variants(ck_runtime *rt)
{
    for (int i = 0; i < CK_MOST_VARIANTS; i++)
        discard(rt, &rt->variants[i]);
    rt->variant = NULL;
}
