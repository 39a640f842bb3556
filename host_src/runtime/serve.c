/* Serving a stream of jobs on standard input and output. */
#undef _GNU_SOURCE
#define _GNU_SOURCE
#include "serve.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "frame.h"
#include "lock.h"

enum { EXIT_FAILED = 5, MOST_OUTPUTS = 64 };

/* Drivers and kernels print. From here on that goes to standard error, and the stream is ours. */
static bool take_streams(ck_server *server)
{
    server->input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3);
    server->output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
    if (server->input < 0 || server->output < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0 ||
        !freopen("/dev/null", "r", stdin))
        return false;
    /* Roomy pipes let the next frame arrive, and the last leave, while this one is computed. */
    const int pipes[] = {server->input, server->output};
    for (int i = 0; i < CK_COUNT(pipes); i++)
        if (fcntl(pipes[i], F_SETPIPE_SZ, 4 << 20) < 0)
            fcntl(pipes[i], F_SETPIPE_SZ, 1 << 20);
    return true;
}

static bool send_device(const ck_server *server)
{
    const ck_runtime *rt = server->rt;
    const ck_device *device = &rt->device;
    size_t value_bytes = (size_t)rt->program->value_count * sizeof *rt->values;
    ck_wire_device wire = {
        .layout = rt->program->layout,
        .is_gpu = device->is_gpu,
        .compute_units = device->compute_units,
        .memory = device->memory,
        .largest_buffer = device->largest_buffer,
    };
    memcpy(wire.name, device->name, sizeof wire.name);
    memcpy(wire.driver, device->driver, sizeof wire.driver);
    ck_frame header = {CK_DEVICE, (uint32_t)(sizeof wire + value_bytes)};
    struct iovec pieces[] = {
        {&header, sizeof header}, {&wire, sizeof wire}, {rt->values, value_bytes}};
    return ck_write_pieces(server->output, pieces, CK_COUNT(pieces));
}

static ck_wire_event wire_event(const ck_program *program, const crosskern_event *event)
{
    int index = 0;
    if (event->kind != CROSSKERN_KERNEL)
        index = ck_find_buffer(program, event->name);
    else
        while (program->steps[index].kernel != event->name)
            index++;
    return (ck_wire_event){event->kind,      (uint32_t)index, event->queued,
                           event->submitted, event->started,  event->ended};
}

static bool send_result(const ck_server *server, uint64_t nanoseconds)
{
    static ck_wire_event events[CK_MOST_EVENTS];
    ck_runtime *rt = server->rt;
    ck_wire_result result = {nanoseconds, rt->event_count};
    ck_frame header = {CK_RESULT, 0};
    uint64_t sizes[MOST_OUTPUTS];
    struct iovec pieces[4 + MOST_OUTPUTS] = {
        {&header, sizeof header},
        {&result, sizeof result},
        {events, rt->event_count * sizeof *events},
        {sizes, 0},
    };
    int outputs = 0;
    for (size_t i = 0; i < rt->event_count; i++)
        events[i] = wire_event(rt->program, &rt->events[i]);
    CK_EACH_SLOT(rt, slot) {
        if (!ck_is_output(slot->buffer) || !(server->job.flags & CK_JOB_DOWNLOAD))
            continue;
        sizes[outputs] = slot->valid_bytes;
        pieces[4 + outputs++] = (struct iovec){slot->view, slot->valid_bytes};
    }
    pieces[3].iov_len = (size_t)outputs * sizeof *sizes;
    header.size = (uint32_t)(pieces[1].iov_len + pieces[2].iov_len + pieces[3].iov_len);
    return ck_write_pieces(server->output, pieces, 4 + outputs);
}

static bool send_failure(const ck_server *server, bool fatal)
{
    const ck_runtime *rt = server->rt;
    uint32_t flags = fatal ? CK_ERROR_FATAL : 0;
    for (int i = 0; server->inputs && i < rt->program->buffer_count; i++) {
        const ck_input *input = &server->inputs[i];
        if (ck_is_given(&rt->slots[i]) && !input->held && input->given.source != CK_BUILT_IN)
            flags |= CK_ERROR_INPUTS_LOST;
    }
    return ck_send_error(server->output, rt->status, rt->failed_step, flags, rt->message) && !fatal;
}

typedef struct {
    int output;
    bool waited;
} turn;

static void tell_of_holder(const char *holder, void *context)
{
    turn *ours = context;
    ours->waited = true;
    ck_write_frame(ours->output, CK_WAITING, holder, strlen(holder));
}

static bool take_turn(const ck_server *server, int *lock)
{
    const ck_command *command = server->command;
    turn ours = {server->output, false};
    if (command->lock &&
        (*lock = ck_lock_take(command->lock, command->holder, tell_of_holder, &ours)) < 0)
        return ck_fail(server->rt, (crosskern_status)CK_BOARD_FAULT,
                       "cannot take the GPU lock %s: %s", command->lock, strerror(errno));
    if (ours.waited)
        ck_write_frame(server->output, CK_RUNNING, NULL, 0);
    return true;
}

static bool prepare(const ck_server *server)
{
    ck_runtime *rt = server->rt;
    uint64_t least = CK_SECONDS_TO_PREPARE * 1000, asked = server->job.timeout_ms;
    ck_watchdog_arm("compiling the kernels", asked > least ? asked : least);
    bool ready = ck_measure(rt) && ck_build(rt) && ck_plan(rt);
    ck_watchdog_disarm();
    return ready;
}

static bool compute(ck_server *server)
{
    ck_runtime *rt = server->rt;
    CK_EACH_SLOT(rt, slot)
        if (slot->buffer->role == CK_OUTPUT && !ck_fit(rt, slot))
            return false;
    return ck_place_inputs(server) && ck_execute(rt) &&
           (server->job.flags & CK_JOB_DOWNLOAD ? ck_show_outputs(rt) : ck_count_rows(rt)) &&
           ck_finish(rt);
}

/* Returns whether there can be another job. */
static bool serve_job(ck_server *server, ck_frame header)
{
    ck_runtime *rt = server->rt;
    uint64_t began = 0;
    int lock = -1;
    ck_watchdog_idle(false);
    if (!ck_begin_call(rt))
        return send_failure(server, true);
    bool ready = ck_receive_job(server, header.kind, header.size) && prepare(server) &&
                 take_turn(server, &lock);
    ck_watchdog_arm("running", ready ? server->job.timeout_ms : CK_SECONDS_TO_PREPARE * 1000);
    if (ready) {
        ck_restart_timeline(rt);
        began = ck_now();
        compute(server);
    }
    crosskern_status status = ck_end_call(rt);
    uint64_t ended = ck_now();
    ck_watchdog_disarm();
    if (lock >= 0)
        close(lock);
    fflush(stdout);
    ck_watchdog_idle(true);
    if (status != CROSSKERN_OK)
        return send_failure(server, server->broken || status == CROSSKERN_DEVICE_FAILED);
    ck_settle_timeline(rt);
    return send_result(server, ended - began);
}

static bool serve_jobs(ck_server *server)
{
    for (ck_frame header; ck_read_all(server->input, &header, sizeof header);)
        if (!serve_job(server, header))
            return false;
    return true;
}

int ck_serve(const ck_program *program, const ck_command *command)
{
    ck_server server = {.command = command};
    crosskern_options options = command->options;
    options.timing = 1; /* a queue cannot start profiling later, when a job asks for it */
    if (!take_streams(&server) || !ck_watchdog_start(server.input, server.output) ||
        !ck_write_all(server.output, CK_GREETING, strlen(CK_GREETING))) {
        perror("cannot start serving");
        return EXIT_FAILED;
    }
    ck_watchdog_arm("opening the device", CK_SECONDS_TO_PREPARE * 1000);
    ck_runtime *rt = server.rt = ck_start(program, &options);
    ck_watchdog_disarm();
    ck_watchdog_idle(true);
    if (!rt)
        return EXIT_FAILED;
    if (!rt->is_open ||
        !(server.inputs = ck_allocate(rt, (size_t)program->buffer_count, sizeof *server.inputs))) {
        send_failure(&server, true);
        ck_close(rt);
        return EXIT_FAILED;
    }
    rt->names_steps = true;
    ck_watchdog_follow(rt);
    bool fine = send_device(&server) && serve_jobs(&server);
    if (rt->status == CROSSKERN_DEVICE_FAILED)
        _exit(EXIT_FAILED); /* a driver in that state may never finish cleaning up */
    ck_watchdog_follow(NULL);
    ck_close(rt);
    for (int i = 0; i < program->buffer_count; i++)
        free(server.inputs[i].pristine);
    free(server.inputs);
    free(server.code);
    return fine ? 0 : EXIT_FAILED;
}
