__kernel void neighbour(__global const int *src, __global int *dst, int n)
{
    __local int tile[64];
    int i = get_global_id(0), lane = get_local_id(0);
    if (i >= n)
        return;
    tile[lane] = src[i];
    barrier(CLK_LOCAL_MEM_FENCE); // the mistake
    dst[i] = tile[lane ^ 1];
}
