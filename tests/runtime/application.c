/* A user's application, through every call of libsampler. It prints only what goes wrong. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sampler.h"

static sampler_handle *handle;

#define CHECK(condition)                                                               \
    ((condition) ? (void)0                                                             \
                 : (fprintf(stderr, "line %d: %s\n%s\n", __LINE__, #condition,         \
                            sampler_error(handle)), exit(1)))
#define FAILS(call, status, text) CHECK((call) == (status) && strstr(sampler_error(handle), text))

#ifdef WITH_CUDA
#include "own_cuda.h"
#else
#include "own_opencl.h"
#endif

static int32_t src[3] = {1, -2, 3}, sums[3], dst[3], picked[4][2];
static uint32_t count;
static int64_t notes[8];
static const sampler_buffers plain = {
    .src = src, .sums = sums, .dst = dst, .count = &count, .picked = *picked, .notes = notes};

static sampler_params three(void)
{
    sampler_params params = sampler_defaults();
    params.n = 3;
    return params;
}

static void plain_pointers(void)
{
    sampler_params params = three();
    CHECK(params.taps == 3 && params.gain == 0.5f && params.wide == -3000000000);
    CHECK(sampler_run(handle, &params, &plain) == CROSSKERN_OK);
    CHECK(dst[1] == -4 && count == 1 && picked[0][1] == -2 && notes[0] == 100);
    params.gain = 3;
    CHECK(sampler_run(handle, &params, &plain) == CROSSKERN_OK);
    CHECK(sums[2] == 6 && notes[0] == 101 && notes[3] == 300);
    CHECK(sampler_bytes(handle, &params, "picked") == sizeof picked);

    const crosskern_event *events;
    size_t event_count = sampler_events(handle, &events), kernels = 0;
    for (size_t i = 0; i < event_count; i++)
        kernels += events[i].kind == CROSSKERN_KERNEL && !strcmp(events[i].name, "work");
    CHECK(kernels == 1);
}

static void mistakes(void)
{
    sampler_params params = sampler_defaults();
    sampler_buffers buffers = plain;
    FAILS(sampler_run(handle, &params, &plain), CROSSKERN_BAD_ARGUMENT, "'n' is 0");
    FAILS(sampler_run(handle, NULL, &plain), CROSSKERN_BAD_ARGUMENT, "NULL");
    params = three();
    buffers.dst = NULL;
    FAILS(sampler_run(handle, &params, &buffers), CROSSKERN_BAD_ARGUMENT, "'dst' is NULL");
    params.taps = 2;
    FAILS(sampler_run(handle, &params, &plain), CROSSKERN_BAD_ARGUMENT, "was built with 3");
    params = three();
    params.passes = -1;
    FAILS(sampler_run(handle, &params, &plain), CROSSKERN_BAD_ARGUMENT, "needs passes >= 0");
    params = three();
    params.most = INT32_MAX;
    FAILS(sampler_run(handle, &params, &plain), CROSSKERN_BAD_ARGUMENT, "than an int can index");
    params.most = 0;
    FAILS(sampler_run(handle, &params, &plain), CROSSKERN_OVERFLOW, "room for 0 rows");
    CHECK(!sampler_bytes(handle, &params, "nothing") && strstr(sampler_error(handle), "no buffer"));
    CHECK(sampler_run(NULL, &params, &plain) == CROSSKERN_BAD_ARGUMENT && *sampler_error(NULL));
}

static void mapped(void)
{
    sampler_params params = three();
    sampler_mapped_buffers buffers;
    sampler_reset(handle);
    CHECK(sampler_map(handle, &params, &buffers) == CROSSKERN_OK);
    memset(buffers.sums, 0, sizeof sums);
    memcpy(buffers.src, src, sizeof src);
    for (int frame = 0; frame < 3; frame++) {
        buffers.src[0] = frame;
        CHECK(sampler_run_mapped(handle, &params, &buffers) == CROSSKERN_OK);
        CHECK(buffers.sums[2] == 3 * (frame + 1) && buffers.notes[0] == 100 + frame);
        CHECK(*buffers.count == 1 && buffers.picked[1] == -2 && buffers.src[0] == frame);
    }
    params.n = 4;
    FAILS(sampler_run_mapped(handle, &params, &buffers), CROSSKERN_BAD_ARGUMENT, "not mapped");
    params = three();
    params.most = 0;
    CHECK(sampler_map(handle, &params, &buffers) == CROSSKERN_OK);
    FAILS(sampler_run_mapped(handle, &params, &buffers), CROSSKERN_OVERFLOW, "room for 0 rows");
    buffers.src[1] = 2;
    CHECK(sampler_run_mapped(handle, &params, &buffers) == CROSSKERN_OK && *buffers.count == 0);
}

static void on_our_own_queue(crosskern_options options)
{
    sampler_handle *first = handle;
    sampler_params params = three();
    own_open(&options);
    CHECK(sampler_open(&handle, &options) == CROSSKERN_OK);
    sampler_device_buffers buffers = {
        .src = own_buffer(src, sizeof src),       .sums = own_buffer(src, sizeof src),
        .dst = own_buffer(dst, sizeof dst),       .count = own_buffer(&count, sizeof count),
        .notes = own_buffer(notes, sizeof notes), .picked = own_buffer(picked, sizeof picked),
    };
    CHECK(sampler_enqueue(handle, &params, &buffers) == CROSSKERN_OK);
    CHECK(sampler_wait(handle) == CROSSKERN_OK);

    /* The queue is held up, so a call that waited would never return. */
    own_hold();
    CHECK(sampler_enqueue(handle, &params, &buffers) == CROSSKERN_OK);
    own_let_go();
    own_read(buffers.sums, sums, sizeof sums);
    own_read(buffers.notes, notes, sizeof notes);
    CHECK(sums[2] == 9 && notes[0] == 101);

    CHECK(sampler_run(handle, &params, &plain) == CROSSKERN_OK && sums[2] == 12);
    params.most = 0;
    CHECK(sampler_enqueue(handle, &params, &buffers) == CROSSKERN_OK);
    FAILS(sampler_wait(handle), CROSSKERN_OVERFLOW, "room for 0 rows");
    params.n = 1 << 22;
    FAILS(sampler_enqueue(handle, &params, &buffers), CROSSKERN_BAD_ARGUMENT, "'src' needs");
#ifdef WITH_CUDA
    params = three();
    buffers.src = src;
    FAILS(sampler_enqueue(handle, &params, &buffers), CROSSKERN_BAD_ARGUMENT, "a host pointer");
#endif
    sampler_close(handle);
    handle = first;
    own_read(buffers.notes, notes, sizeof notes); /* the queue and the buffers are still ours */
    own_close();
}

int main(int argc, char **argv)
{
    crosskern_options options = {.device = "no such device", .cache_folder = argv[argc - 1]};
    sampler_params params = three();
    FAILS(sampler_open(&handle, &options), CROSSKERN_BAD_ARGUMENT, "no such device");
    FAILS(sampler_run(handle, &params, &plain), CROSSKERN_BAD_ARGUMENT, "no such device");
    sampler_close(handle);

    options.device = NULL;
    options.allow_cpu = options.timing = 1;
    CHECK(sampler_open(&handle, &options) == CROSSKERN_OK && *sampler_device(handle));
    plain_pointers();
    mistakes();
    mapped();
    options.timing = 0;
    on_our_own_queue(options);
    CHECK(sampler_run(handle, &params, &plain) == CROSSKERN_OK && notes[0] == 105);
    sampler_close(handle);
    sampler_close(NULL);
    return 0;
}
