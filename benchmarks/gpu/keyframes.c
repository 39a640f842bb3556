/* The peer: Douglas-Peucker on one core. It takes the quickest way to a distance, one pass and
 * Pythagoras, which is less accurate than the kernels' two passes. */
#include <stdlib.h>
#include <string.h>

void keyframes(const float *frames, unsigned char *keep, int n, int dims, float error)
{
    int *ends = malloc(n * sizeof *ends), depth = 0, start = 0;
    float *chord = malloc(dims * sizeof *chord);
    memset(keep, 0, n);
    keep[0] = keep[n - 1] = 1;
    ends[depth++] = n - 1;
    while (depth) {
        int end = ends[depth - 1], split = 0;
        const float *origin = frames + (size_t)start * dims;
        float chord2 = 0;
        for (int k = 0; k < dims; k++) {
            chord[k] = frames[(size_t)end * dims + k] - origin[k];
            chord2 += chord[k] * chord[k];
        }
        float farthest2 = error * error * chord2, inverse = chord2 > 0 ? 1 / chord2 : 0;
        for (int i = start + 1; i < end; i++) {
            const float *frame = frames + (size_t)i * dims;
            float reach2 = 0, along = 0;
            for (int k = 0; k < dims; k++) {
                float p = frame[k] - origin[k];
                reach2 += p * p;
                along += p * chord[k];
            }
            float distance2 = reach2 - along * along * inverse;
            if (distance2 > farthest2)
                farthest2 = distance2, split = i;
        }
        if (split)
            keep[ends[depth++] = split] = 1;
        else
            start = ends[--depth];
    }
    free(chord);
    free(ends);
}
