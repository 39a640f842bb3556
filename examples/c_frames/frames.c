/* Equalizes a stream of raw grey frames, from standard input to standard output.
 *
 * Each frame is read straight into memory that the GPU works on, and written straight from it. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "equalize.h"

/* Both return how many bytes they moved, which is fewer than `size` only at an end or an error. */
static size_t read_frame(uint8_t *frame, size_t size)
{
    size_t done = 0;
    for (ssize_t count; done < size && (count = read(STDIN_FILENO, frame + done, size - done)) > 0;)
        done += (size_t)count;
    return done;
}

static size_t write_frame(const uint8_t *frame, size_t size)
{
    size_t done = 0;
    for (ssize_t count; done < size && (count = write(STDOUT_FILENO, frame + done, size - done)) > 0;)
        done += (size_t)count;
    return done;
}

static int gpu_failed(const equalize_handle *gpu)
{
    fprintf(stderr, "%s\n", equalize_error(gpu));
    return EXIT_FAILURE;
}

static int filter(equalize_handle *gpu, const equalize_params *params)
{
    equalize_mapped_buffers buffers;
    if (equalize_map(gpu, params, &buffers) != CROSSKERN_OK)
        return gpu_failed(gpu);
    size_t size = (size_t)params->width * (size_t)params->height;

    for (unsigned long frame = 1;; frame++) {
        size_t got = read_frame(buffers.src, size);
        if (got == 0)
            return EXIT_SUCCESS;
        if (got < size) {
            fprintf(stderr, "frame %lu has %zu bytes, not %zu\n", frame, got, size);
            return EXIT_FAILURE;
        }
        /* This may move the pointers in `buffers`, so keep no copy of them. */
        if (equalize_run_mapped(gpu, params, &buffers) != CROSSKERN_OK)
            return gpu_failed(gpu);
        if (write_frame(buffers.dst, size) < size) {
            fprintf(stderr, "cannot write frame %lu: %s\n", frame, strerror(errno));
            return EXIT_FAILURE;
        }
    }
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: %s WIDTH HEIGHT < frames.raw > equalized.raw\n", argv[0]);
        return EXIT_FAILURE;
    }
    equalize_params params = equalize_defaults();
    params.width = atoi(argv[1]);
    params.height = atoi(argv[2]);

    equalize_handle *gpu;
    int status = equalize_open(&gpu, NULL) == CROSSKERN_OK ? filter(gpu, &params) : gpu_failed(gpu);
    equalize_close(gpu);
    return status;
}
