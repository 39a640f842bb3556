__kernel void histogram(__global const uchar *src, __global uint *counts, int n)
{
    __local int lock;
    if (get_local_id(0) == 0)
        lock = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    while (atomic_cmpxchg(&lock, 0, 1) != 0) // the mistake
        ;
    counts[src[get_global_id(0) % n]] += 1;
    barrier(CLK_GLOBAL_MEM_FENCE);
    atomic_xchg(&lock, 0);
}
