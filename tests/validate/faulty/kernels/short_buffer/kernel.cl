__kernel void copy(__global const int *src, __global int *dst, __global int *firsts, int n)
{
    int i = get_global_id(0);
    if (i >= n)
        return;
    dst[i] = src[i];
    if (get_local_id(0) == 0)
        firsts[get_group_id(0)] = src[i]; // the mistake
}
