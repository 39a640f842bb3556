__constant sampler_t clamped =
    CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;

__kernel void scale_up(__read_only image2d_t from, __write_only image2d_t to, int width, int height)
{
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    if (at.x < width && at.y < height)
        write_imagef(to, at, read_imagef(from, clamped, at) * 255);
}

// The last row is left as it was filled.
__kernel void shift(__read_only image2d_t from, __write_only image2d_t to, int width, int height)
{
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    if (at.x < width && at.y < height - 1)
        write_imagef(to, at, read_imagef(from, clamped, at + (int2)(1, 0)));
}

__kernel void flip(__global int *victim, __local int *words, __global int *flipped)
{
    __local int first[1024];
    int i = get_local_id(0);
    words[i] = i;
    first[i * 16] = *victim;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    flipped[i] = words[63 - i] + first[(63 - i) * 16];
    if (i == 0)
        *victim = -1;
}
