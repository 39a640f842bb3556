/* One run from the board's own shell, from .npy files to .npy files. */
#undef _GNU_SOURCE
#define _GNU_SOURCE
#include "main.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "lock.h"

#define REFUSE(rt, ...) ck_fail(rt, CROSSKERN_BAD_ARGUMENT, __VA_ARGS__)

static bool parse_integer(const char *text, ck_type type, ck_bits *bits)
{
    size_t spare_bits = 64 - 8 * ck_size_of(type);
    int base = strcasestr(text, "0x") ? 16 : 10;
    char *end;
    bool fits;
    errno = 0;
    if (ck_kind_of(type) == 'u') {
        *bits = strtoull(text, &end, base);
        fits = !strchr(text, '-') && *bits <= UINT64_MAX >> spare_bits;
    } else {
        int64_t number = strtoll(text, &end, base), most = INT64_MAX >> spare_bits;
        *bits = (ck_bits)number;
        fits = number <= most && number >= -most - 1;
    }
    return fits && !errno && end != text && !*end;
}

/* Rounds to the nearest half. Adding 2^52 leaves a double no bits for a fraction. */
static bool to_half(double number, ck_bits *bits)
{
    const double whole = 4503599627370496.0;
    double steps = (number < 0 ? -number : number) * (1 << 24);
    ck_bits exponent = 0;
    for (; steps >= 2048 && exponent < 31; exponent++)
        steps /= 2;
    if (!(steps < 2048))
        return false;
    volatile double rounded = steps + whole;
    ck_bits magnitude = (exponent << 10) + (ck_bits)(rounded - whole);
    *bits = magnitude | (number < 0 ? 0x8000 : 0);
    return magnitude < 0x7c00 && (magnitude || number == 0);
}

static bool parse_float(const char *text, ck_type type, ck_bits *bits)
{
    char *end;
    errno = 0;
    if (type == CK_F32) {
        float single = strtof(text, &end);
        memcpy(bits, &single, sizeof single);
    } else {
        double number = strtod(text, &end);
        memcpy(bits, &number, sizeof number);
        if (type == CK_F16 && !to_half(number, bits))
            return false;
    }
    return !errno && end != text && !*end;
}

static bool read_setting(ck_runtime *rt, const char *setting, bool *known)
{
    size_t length = strcspn(setting, "=");
    int index = ck_find_value(rt->program, setting, length);
    if (index < 0 || !setting[length] || rt->program->values[index].kind == CK_TUNE)
        return REFUSE(rt, "'%s' does not set a param or a dimension\nhint: see --help", setting);
    const ck_value *value = &rt->program->values[index];
    const char *text = setting + length + 1;
    ck_bits bits = 0;
    if (!(ck_kind_of(value->type) == 'f' ? parse_float : parse_integer)(text, value->type, &bits))
        return REFUSE(rt, "%s is of type %c%zu, and cannot be '%s'", value->name,
                      ck_kind_of(value->type), 8 * ck_size_of(value->type), text);
    ck_set_value(rt, index, bits);
    return known[index] = true;
}

static bool open_input(ck_runtime *rt, char *given, ck_npy *files, bool *known)
{
    char *path = given, *name = strsep(&path, "=");
    int index = ck_find_buffer(rt->program, name);
    const ck_slot *slot = index < 0 ? NULL : &rt->slots[index];
    if (!slot || !(ck_is_input(slot->buffer) || slot->buffer->content) || !path)
        return REFUSE(rt, "'%s' does not name an input and its file\nhint: see --help", name);
    ck_npy *npy = &files[index];
    if (npy->file)
        return REFUSE(rt, "the input '%s' is given twice", name);
    if (!ck_npy_open(rt, slot->buffer, path, npy))
        return false;
    if (npy->axes != slot->axes)
        return REFUSE(rt, "%s has %d dimensions, and '%s' has %d", path, npy->axes, name, slot->axes);
    for (int axis = 0; axis < slot->axes; axis++) {
        const char *size = slot->buffer->shape[axis];
        int value = ck_find_value(rt->program, size, strlen(size));
        if (value >= 0 && rt->program->values[value].kind == CK_DIMENSION && !known[value]) {
            ck_set_value(rt, value, (ck_bits)npy->shape[axis]);
            known[value] = true;
        }
    }
    return true;
}

static bool bind(ck_runtime *rt, const ck_command *command, ck_npy *files, bool *known)
{
    for (char **setting = command->settings; *setting; setting++)
        if (!read_setting(rt, *setting, known))
            return false;
    for (char **input = command->inputs; *input; input++)
        if (!open_input(rt, *input, files, known))
            return false;
    CK_EACH_SLOT(rt, slot)
        if (ck_is_input(slot->buffer) && !files[slot - rt->slots].file)
            return REFUSE(rt, "an input is missing\nhint: add --input %s=FILE.npy",
                          slot->buffer->name);
    for (int i = 0; i < rt->program->value_count; i++)
        if (rt->program->values[i].required && !known[i])
            return REFUSE(rt, "a value is missing\nhint: add --set %s=VALUE",
                          rt->program->values[i].name);
    if (!ck_measure(rt))
        return false;
    CK_EACH_SLOT(rt, slot) {
        const ck_npy *npy = &files[slot - rt->slots];
        for (int axis = 0; axis < npy->axes; axis++)
            if (npy->shape[axis] != slot->shape[axis])
                return REFUSE(rt, "%s has a size of %" PRId64 " where '%s' needs %s = %" PRId64,
                              npy->path, npy->shape[axis], slot->buffer->name,
                              slot->buffer->shape[axis], slot->shape[axis]);
    }
    return true;
}

static bool load(ck_runtime *rt, ck_slot *slot, const ck_npy *npy)
{
    if (!ck_fit(rt, slot))
        return false;
    if (npy->file)
        return ck_show(rt, slot, false) && ck_finish(rt) && ck_npy_read(rt, npy, slot);
    return !slot->buffer->content || ck_upload_constant(rt, slot);
}

static void tell_of_holder(const char *holder, void *unused)
{
    (void)unused;
    fputs("waiting for the GPU, held by ", stderr);
    for (; *holder; holder++)
        fputc(*holder >= ' ' && *holder <= '~' ? *holder : '?', stderr);
    fputc('\n', stderr);
}

static bool run(ck_runtime *rt, const ck_command *command, const ck_npy *files)
{
    if (!ck_build(rt) || !ck_plan(rt))
        return false;
    CK_EACH_SLOT(rt, slot)
        if (slot->buffer->role <= CK_CONSTANT && !load(rt, slot, &files[slot - rt->slots]))
            return false;
    if (command->lock && ck_lock_take(command->lock, command->holder, tell_of_holder, NULL) < 0)
        return REFUSE(rt, "cannot take the GPU lock %s: %s", command->lock, strerror(errno));
    if (!ck_execute(rt) || !ck_show_outputs(rt) || !ck_finish(rt))
        return false;
    printf("%s ran on %s\n", rt->program->name, rt->device.name);
    CK_EACH_SLOT(rt, slot)
        if (ck_is_output(slot->buffer) && !ck_npy_write(rt, command->out, slot))
            return false;
    for (size_t i = 0; i < rt->event_count; i++) {
        static const char *const kinds[] = {"upload", "fill", "kernel", "download"};
        const crosskern_event *event = &rt->events[i];
        printf("%10.3f ms  %s %s\n", (double)(event->ended - event->started) / 1e6,
               kinds[event->kind], event->name);
    }
    return true;
}

static int exit_code(crosskern_status status)
{
    switch (status) {
    case CROSSKERN_OK: return 0;
    case CROSSKERN_BAD_ARGUMENT:
    case CROSSKERN_UNSUPPORTED: return 2;
    case CROSSKERN_BUILD_FAILED: return 3;
    default: return 5;
    }
}

int ck_by_hand(const ck_program *program, const ck_command *command)
{
    ck_runtime *rt = ck_start(program, &command->options);
    if (ck_begin_call(rt)) {
        ck_npy *files = ck_allocate(rt, (size_t)program->buffer_count, sizeof *files);
        bool *known = ck_allocate(rt, (size_t)program->value_count, sizeof *known);
        if (files && known && bind(rt, command, files, known))
            run(rt, command, files);
        for (int i = 0; files && i < program->buffer_count; i++)
            if (files[i].file)
                fclose(files[i].file);
        free(files);
        free(known);
    }
    crosskern_status status = ck_end_call(rt);
    if (status != CROSSKERN_OK)
        fprintf(stderr, "%s: %s\n", program->name, ck_error(rt));
    ck_close(rt);
    return exit_code(status);
}
