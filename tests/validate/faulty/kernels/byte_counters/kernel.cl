__kernel void histogram(__global const uchar *src, __global uint *counts, int n)
{
    uchar bins[16] = {0};
    for (int i = 0; i < n; i++)
        bins[src[i]]++;
    for (int level = 0; level < 16; level++)
        counts[level] = bins[level];
}
