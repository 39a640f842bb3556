/* Reading a job. Inputs go from the stream straight into the memory that the GPU takes them from. */
#undef _GNU_SOURCE
#define _GNU_SOURCE
#undef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64
#include "serve.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "frame.h"

static bool bad_stream(ck_server *server, const char *what)
{
    server->broken = true;
    ck_clear_failure(server->rt);
    return ck_fail(server->rt, (crosskern_status)CK_BAD_STREAM, "the job is malformed: %s", what);
}

/* With nowhere to put them, the bytes are passed over. */
static bool take(ck_server *server, void *data, uint64_t size)
{
    return (data ? ck_read_all(server->input, data, (size_t)size) : ck_skip(server->input, size)) ||
           bad_stream(server, "it ends early");
}

static bool receive_header(ck_server *server, uint32_t kind, uint32_t size)
{
    ck_runtime *rt = server->rt;
    const ck_program *program = rt->program;
    size_t expected = sizeof server->job + (size_t)program->value_count * sizeof(ck_bits);
    CK_EACH_SLOT(rt, slot)
        expected += ck_is_given(slot) ? sizeof(ck_wire_input) : 0;
    if (kind != CK_JOB || size != expected)
        return bad_stream(server, "it is not a job for this program");
    if (!take(server, &server->job, sizeof server->job))
        return false;

    const int32_t *built_in = program->kernels->tune;
    rt->experimenting = server->code || server->job.code_size;
    for (int i = 0; i < program->value_count; i++) {
        ck_bits bits;
        if (!take(server, &bits, sizeof bits))
            return false;
        ck_set_value(rt, i, bits);
        if (program->values[i].kind == CK_TUNE)
            rt->experimenting |= (int32_t)bits != *built_in++;
    }
    CK_EACH_SLOT(rt, slot) {
        ck_wire_input *given = &server->inputs[slot - rt->slots].given;
        if (!ck_is_given(slot))
            continue;
        if (!take(server, given, sizeof *given))
            return false;
        if (!(given->source == CK_SENT || (given->source == CK_KEPT && !given->size) ||
              (given->source == CK_STORED && given->size < PATH_MAX) ||
              (given->source == CK_BUILT_IN && !given->size && slot->buffer->content)))
            return bad_stream(server, "an input has no source");
    }
    rt->timing = server->job.flags & CK_JOB_TIMING;
    rt->guarded = server->job.flags & CK_JOB_GUARD;
    rt->poison = (uint8_t)server->job.poison;
    return true;
}

static bool receive_code(ck_server *server)
{
    ck_runtime *rt = server->rt;
    uint64_t size = server->job.code_size;
    if (!size)
        return true;
    char *code = size <= CK_MOST_CODE_BYTES ? calloc((size_t)size + 1, 1) : NULL;
    if (!code)
        return bad_stream(server, "its kernel is too large");
    free(server->code);
    rt->code = server->code = code;
    rt->code_size = (size_t)size;
    rt->variant = NULL;
    return take(server, code, size);
}

static bool read_stored(ck_runtime *rt, const ck_slot *slot, const char *path, void *place)
{
    struct stat file;
    const char *trouble = NULL;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || fstat(fd, &file) != 0)
        trouble = strerror(errno);
    else if ((uint64_t)file.st_size != slot->bytes)
        trouble = "it has another length";
    else if (!ck_read_all(fd, place, slot->bytes))
        trouble = errno ? strerror(errno) : "it ends early";
    if (fd >= 0)
        close(fd);
    return !trouble || ck_fail(rt, (crosskern_status)CK_BOARD_FAULT,
                               "cannot read the stored input '%s' from %s: %s", slot->buffer->name,
                               path, trouble);
}

static bool needs_pristine(const ck_slot *slot)
{
    return slot->buffer->may_change || slot->buffer->role == CK_INOUT;
}

static bool is_new(const ck_input *input)
{
    return input->given.source == CK_SENT || input->given.source == CK_STORED;
}

static bool make_room(ck_runtime *rt, ck_slot *slot, ck_input *input)
{
    if (!ck_measure_slot(rt, slot))
        return false;
    if (!ck_fits(slot)) {
        free(input->pristine);
        *input = (ck_input){.given = input->given};
    }
    if (input->given.source == CK_KEPT && !input->held)
        return ck_fail(rt, (crosskern_status)CK_BOARD_FAULT,
                       "'%s' was lost with an earlier job that failed\nhint: submit the job again",
                       slot->buffer->name);
    if (!ck_fit(rt, slot))
        return false;
    if (!is_new(input))
        return true;
    slot->filled = false;
    if (needs_pristine(slot))
        return input->pristine || (input->pristine = ck_allocate(rt, slot->bytes, 1));
    return ck_show(rt, slot, false);
}

static bool receive_input(ck_server *server, ck_slot *slot, ck_input *input)
{
    ck_runtime *rt = server->rt;
    bool wanted = rt->status == CROSSKERN_OK;
    void *place = needs_pristine(slot) ? input->pristine : slot->view;
    char path[PATH_MAX] = "";
    switch (input->given.source) {
    case CK_SENT:
        if (wanted && input->given.size != slot->bytes)
            return bad_stream(server, "an input's length does not fit its shape");
        input->held = take(server, wanted ? place : NULL, input->given.size) && wanted;
        break;
    case CK_STORED:
        input->held =
            take(server, path, input->given.size) && wanted && read_stored(rt, slot, path, place);
        break;
    case CK_BUILT_IN:
        input->held = false;
        break;
    }
    return !server->broken;
}

bool ck_receive_job(ck_server *server, uint32_t kind, uint32_t size)
{
    ck_runtime *rt = server->rt;
    if (!receive_header(server, kind, size) || !receive_code(server))
        return false;
    if (server->job.flags & CK_JOB_RESET)
        ck_reset(rt);

    ck_watchdog_arm("making room for the inputs", CK_SECONDS_TO_PREPARE * 1000);
    CK_EACH_SLOT(rt, slot)
        if (ck_is_given(slot) && !make_room(rt, slot, &server->inputs[slot - rt->slots]))
            break;
    ck_finish(rt);
    ck_watchdog_disarm();

    CK_EACH_SLOT(rt, slot)
        if (ck_is_given(slot) && !receive_input(server, slot, &server->inputs[slot - rt->slots]))
            break;
    return rt->status == CROSSKERN_OK;
}

/* The part of a job's inputs that needs the GPU. What is still shown goes when the steps start. */
bool ck_place_inputs(ck_server *server)
{
    ck_runtime *rt = server->rt;
    CK_EACH_SLOT(rt, slot) {
        const ck_input *input = &server->inputs[slot - rt->slots];
        if (ck_is_given(slot) && input->given.source == CK_BUILT_IN) {
            if (!ck_upload_constant(rt, slot))
                return false;
        } else if (input->pristine && !ck_upload(rt, slot, input->pristine)) {
            return false;
        }
    }
    return true;
}
