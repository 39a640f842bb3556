// A GPU is fastest with one vector a work-item, and a CPU with a long run of them.
__kernel void copy(__global const uint4 *restrict src, __global uint4 *restrict dst, int vectors,
                   int run)
{
    int first = (int)get_global_id(0) * run, end = min(first + run, vectors);
    for (int i = first; i < end; i++)
        dst[i] = src[i];
}
