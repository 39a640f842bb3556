#include "pixels.h"

// A work-item takes RUN neighbours in a row, and fetches each weight once for them all. The rows
// between the two steps are padded to a whole number of runs.
#define FOR_RUN _Pragma("unroll") for (int i = 0; i < RUN; i++)

__kernel void blur_rows(__global const uchar *src, __global float *rows,
                        __global const float *weights, int taps, int width, int pitch)
{
    int x = get_global_id(0) * RUN, y = get_global_id(1), left = x - taps / 2;
    if (x >= width)
        return;
    __global const uchar *line = src + y * width;
    float sums[RUN] = {0};
    if (left >= 0 && left + RUN + taps - 1 <= width) {
        for (int tap = 0; tap < taps; tap++)
            FOR_RUN sums[i] += weights[tap] * (line + left + tap)[i];
    } else {
        for (int tap = 0; tap < taps; tap++)
            FOR_RUN sums[i] +=
                weights[tap] * line[mirrored(min(x + i, width - 1) + tap - taps / 2, width)];
    }
    FOR_RUN (rows + y * pitch + x)[i] = sums[i];
}

__kernel void blur_columns(__global const float *rows, __global uchar *dst,
                           __global const float *weights, int taps, int width, int height,
                           int pitch)
{
    int x = get_global_id(0) * RUN, y = get_global_id(1);
    if (x >= width)
        return;
    float sums[RUN] = {0};
    for (int tap = 0; tap < taps; tap++) {
        __global const float *from = rows + mirrored(y + tap - taps / 2, height) * pitch + x;
        FOR_RUN sums[i] += weights[tap] * from[i];
    }
    uchar bytes[RUN];
    FOR_RUN bytes[i] = min(max((int)(sums[i] + 0.5f), 0), 255);
    __global uchar *to = dst + y * width + x;
    if (x + RUN <= width)
        FOR_RUN to[i] = bytes[i];
    else
        FOR_RUN if (x + i < width) to[i] = bytes[i];
}
