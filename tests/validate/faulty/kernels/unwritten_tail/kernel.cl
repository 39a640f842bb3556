__kernel void twice(__global const int *src, __global int *dst, int n)
{
    int i = get_global_id(0);
    if (i < n)
        dst[i] = src[i] * 2;
}
