__kernel void reverse(__global const int *src, __global int *dst, int n)
{
    __local int tile[64 * 160];
    int i = get_global_id(0), lane = get_local_id(0);
    tile[lane * 160] = src[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    dst[i] = tile[(63 - lane) * 160];
}
