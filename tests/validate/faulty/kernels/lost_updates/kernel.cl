__kernel void histogram(__global const uchar *src, __global uint *counts, int n)
{
    int i = get_global_id(0);
    if (i < n)
        counts[src[i]] += 1; // the mistake
}
