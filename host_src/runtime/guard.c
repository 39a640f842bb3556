/* Guard bytes before and after each buffer, to catch stray writes on the real device. */
#include "runtime.h"

#include <stdlib.h>
#include <string.h>

/* Each buffer has its own bytes, or a kernel that copies past the end would go unseen. */
static void make_pattern(const ck_runtime *rt, const ck_slot *slot, uint8_t *bytes, size_t size)
{
    uint64_t state = ck_hash(rt->poison, slot->buffer->name, strlen(slot->buffer->name));
    for (size_t i = 0; i < size; i += sizeof state) {
        state = state * UINT64_C(6364136223846793005) + 1;
        /* No byte is 0 or 255, which kernels often write, and no float is a NaN. */
        uint64_t word = ((state ^ state >> 32) & UINT64_C(0x3f3f3f3f3f3f3f3f)) |
                        UINT64_C(0x8080808080808080);
        memcpy(bytes + i, &word, size - i < sizeof word ? size - i : sizeof word);
    }
}

bool ck_set_guards(ck_runtime *rt)
{
    CK_EACH_SLOT(rt, slot) {
        size_t front = slot->used.front, back = slot->used.back;
        if (!front)
            continue;
        uint8_t *pattern = ck_allocate(rt, front + back, 1);
        if (!pattern)
            return false;
        make_pattern(rt, slot, pattern, front + back);
        bool sent = rt->backend->write(rt, slot, 0, pattern, front) &&
                    rt->backend->write(rt, slot, front + slot->bytes, pattern + front, back);
        sent = ck_finish(rt) && sent;
        free(pattern);
        if (!sent)
            return false;
    }
    return true;
}

static bool report(ck_runtime *rt, const ck_slot *slot, const uint8_t *wanted, const uint8_t *found)
{
    size_t front = slot->used.front, size = ck_size_of(slot->buffer->type);
    size_t first = 0, last = front + slot->used.back - 1;
    while (wanted[first] == found[first])
        first++;
    while (wanted[last] == found[last])
        last--;
    size_t count = slot->bytes / size;
    if (first < front)
        return ck_fail(rt, CROSSKERN_STRAY_WRITE,
                       "out of bounds: it wrote before the start of '%s', at index -%zu\n"
                       "hint: look for an index that goes negative",
                       slot->buffer->name, (front - first + size - 1) / size);
    return ck_fail(rt, CROSSKERN_STRAY_WRITE,
                   "out of bounds: it wrote past the end of '%s', at indices %zu to %zu, of "
                   "%zu values\nhint: the kernel lacks a bounds check (the grid is rounded up "
                   "to a multiple of the work-group), or the buffer is too small for the grid",
                   slot->buffer->name, count + (first - front) / size,
                   count + (last - front) / size, count);
}

static bool check(ck_runtime *rt, ck_slot *slot)
{
    size_t front = slot->used.front, back = slot->used.back;
    if (!front)
        return true;
    uint8_t *wanted = ck_allocate(rt, front + back, 2);
    if (!wanted)
        return false;
    uint8_t *found = wanted + front + back;
    make_pattern(rt, slot, wanted, front + back);
    bool intact = rt->backend->read(rt, slot, 0, found, front, false) &&
                  rt->backend->read(rt, slot, front + slot->bytes, found + front, back, true);
    intact = ck_finish(rt) && intact &&
             (memcmp(wanted, found, front + back) == 0 || report(rt, slot, wanted, found));
    free(wanted);
    return intact;
}

/* Checks the buffers that these steps were given. */
bool ck_check_guards(ck_runtime *rt, int first_step, int step_count)
{
    if (!ck_finish(rt))
        return false;
    for (int index = first_step; index < first_step + step_count; index++) {
        const ck_step *step = &rt->program->steps[index];
        for (int i = 0; i < step->arg_count; i++)
            if (step->args[i].kind == CK_ARG_BUFFER &&
                !check(rt, &rt->slots[rt->launches[index].args[i].index]))
                return false;
    }
    return true;
}
