/* Times libvector_add beside hand-written host code. Prints: case, n, ours and theirs in us. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "vector_add.h"

#define MUST(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), exit(1)))

enum { ROUNDS = 201, GROUP = VECTOR_ADD_GROUP };

static int n;
static float *a, *b, *c;
static void *device[3];
static vector_add_handle *handle;
static vector_add_params params;
static vector_add_mapped_buffers mapped;

#ifdef WITH_CUDA
#include "by_hand_cuda.h"
#else
#include "by_hand_opencl.h"
#endif

static void ours_enqueue(void)
{
    vector_add_device_buffers buffers = {device[0], device[1], device[2]};
    MUST(!vector_add_enqueue(handle, &params, &buffers));
}

static void ours_plain(void)
{
    MUST(!vector_add_run(handle, &params, &(vector_add_buffers){a, b, c}));
}

static void ours_mapped(void)
{
    MUST(!vector_add_run_mapped(handle, &params, &mapped));
}

static double microseconds(void (*call)(void), int calls)
{
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int i = 0; i < calls; i++)
        call();
    hand_wait();
    clock_gettime(CLOCK_MONOTONIC, &end);
    return ((end.tv_sec - start.tv_sec) * 1e6 + (end.tv_nsec - start.tv_nsec) / 1e3) / calls;
}

static int ascending(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

static void compare(const char *name, void (*ours)(void), void (*theirs)(void), int calls)
{
    void (*sides[2])(void) = {ours, theirs};
    double times[2][ROUNDS];
    for (int round = 0; round < ROUNDS; round++)
        for (int turn = 0; turn < 2; turn++) {
            int side = (round + turn) % 2;
            times[side][round] = microseconds(sides[side], calls);
        }
    for (int side = 0; side < 2; side++)
        qsort(times[side], ROUNDS, sizeof(double), ascending);
    printf("%s\t%d\t%f\t%f\n", name, n, times[0][ROUNDS / 2], times[1][ROUNDS / 2]);
}

int main(int argc, char **argv)
{
    static char code[4 << 20] __attribute__((aligned(16)));
    MUST(argc == 3);
    FILE *file = fopen(argv[1], "rb");
    MUST(file && fread(code, 1, sizeof code - 1, file));
    n = atoi(argv[2]);
    MUST((a = malloc(3 * sizeof *a * n)));
    b = a + n, c = b + n;
    for (int i = 0; i < n; i++)
        a[i] = b[i] = (float)i;

    crosskern_options options = {.queue = hand_open(code)};
    params = vector_add_defaults();
    params.n = n;
    MUST(!vector_add_open(&handle, &options));
    printf("%s\n", vector_add_device(handle));
    int many = n < 100000 ? 50 : 4;
    compare("plain pointers", ours_plain, hand_plain, many / 2);
    for (int side = 0; side < 2; side++) {
        c[n - 1] = 0;
        (side ? ours_plain : hand_plain)();
        MUST(c[n - 1] == 2.0f * (n - 1));
    }
    compare("device buffers, back to back", ours_enqueue, hand_enqueue, many * 4);
    compare("device buffers, waiting for each", ours_enqueue, hand_enqueue, 1);
    MUST(!vector_add_map(handle, &params, &mapped));
    memcpy(mapped.a, a, sizeof *a * n);
    memcpy(mapped.b, b, sizeof *b * n);
    hand_map();
    compare("mapped buffers", ours_mapped, hand_mapped, many / 2);
    MUST(mapped.c[n - 1] == c[n - 1]);
    return 0;
}
