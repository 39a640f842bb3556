__kernel void work(__global const int *src, __global int *sums, __global int *dst,
                   __global uint *count, __global int *picked, __global long *notes,
                   __global const int *weights, __global int *fresh, __global int *kept,
                   __global int *previous, __global int *calls,
                   int n, int most, int taps, float gain, long wide, uchar tiny)
{
    int i = get_global_id(0);
    if (i >= n)
        return;
    sums[i] += src[i];
    dst[i] = src[i] * weights[i % taps] * STEP + previous[i];
    previous[i] = src[i];
    if (src[i] < 0) {
        uint row = atomic_inc(count);
        if (row < most) {
            picked[2 * row] = i;
            picked[2 * row + 1] = src[i];
        }
    }
    if (i == 0) {
        notes[0] = (*calls)++;
        notes[1] = (*fresh)++;
        notes[2] = (*kept)++;
        notes[3] = (long)(gain * 100);
        notes[4] = wide + tiny;
        notes[5] = get_local_size(0);
    }
}

__kernel void go_on(__global uint *again, __global long *notes, int passes, int pass)
{
    notes[6] = pass;
    if (pass + 1 < passes)
        *again = 1;
}

__kernel void stray(__global int *dst, int reach)
{
    dst[reach < -1000 ? reach * 65536L : reach] = 1;
}

__kernel void spin(volatile __global int *fresh)
{
    while (*fresh >= 0)
        continue;
}
