__kernel void histogram(__global const uchar *src, __global uint *counts, int n)
{
    __local uchar bins[20];
    int i = get_global_id(0), lane = get_local_id(0);
    if (lane < 20)
        bins[lane] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (i < n)
        atomic_inc((volatile __local uint *)&bins[src[i]]); // the mistake
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane < 16)
        atomic_add(&counts[lane], bins[lane]);
}
