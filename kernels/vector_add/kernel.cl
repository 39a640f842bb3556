// Four values a work-item: Midgard's registers are 128-bit vectors.
__kernel void vector_add(__global const float *a, __global const float *b, __global float *c, int n)
{
    size_t item = get_global_id(0);
    if (item < n / 4)
        vstore4(vload4(item, a) + vload4(item, b), item, c);
    else if (item == n / 4)
        for (int i = n & ~3; i < n; i++)
            c[i] = a[i] + b[i];
}
