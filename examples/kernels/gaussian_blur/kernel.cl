#include "pixels.h"

// The last strip may hang over the bottom: it reads the last row again, and does not write.

__kernel void blur_rows(__global const uchar *src, __global float *rows,
                        __global const float *weights, int taps, int width, int height)
{
    int x = get_global_id(0), top = get_global_id(1) * STRIP;
    if (x >= width)
        return;
    float sums[STRIP] = {0};
    for (int tap = 0; tap < taps; tap++) {
        int column = mirrored(x + tap - taps / 2, width);
        for (int i = 0; i < STRIP; i++)
            sums[i] += weights[tap] * src[min(top + i, height - 1) * width + column];
    }
    for (int i = 0; i < STRIP; i++)
        if (top + i < height)
            rows[(top + i) * width + x] = sums[i];
}

__kernel void blur_columns(__global const float *rows, __global uchar *dst,
                           __global const float *weights, int taps, int width, int height)
{
    int x = get_global_id(0), top = get_global_id(1) * STRIP;
    if (x >= width)
        return;
    float sums[STRIP] = {0};
    for (int tap = 0; tap < taps; tap++)
        for (int i = 0; i < STRIP; i++) {
            int row = mirrored(min(top + i, height - 1) + tap - taps / 2, height);
            sums[i] += weights[tap] * rows[row * width + x];
        }
    for (int i = 0; i < STRIP; i++)
        if (top + i < height)
            dst[(top + i) * width + x] = to_byte(clamp(sums[i], 0.0f, 255.0f));
}
