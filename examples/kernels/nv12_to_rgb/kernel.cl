#include "pixels.h"

typedef struct {
    float red, green, blue;
} Colour;

float channel(int fixed)
{
    return min(max(fixed >> 20, 0), 255);
}

// Adds a share of one pixel. BT.601 with limited range, in 20-bit fixed point.
Colour add_pixel(Colour sum, float share, __global const uchar *luma, __global const uchar *chroma,
                 int x)
{
    int y = max(luma[x] - 16, 0) * 1220542 + (1 << 19);
    int u = chroma[x & ~1] - 128;
    int v = chroma[x | 1] - 128;
    sum.red += share * channel(y + 1673527 * v);
    sum.green += share * channel(y - 852492 * v - 409993 * u);
    sum.blue += share * channel(y + 2116026 * u);
    return sum;
}

// Where the centre of an output pixel falls among the source's.
float source_of(int index, int out_size, int size)
{
    float position = (index + 0.5f) * ((float)size / out_size) - 0.5f;
    return position < 0 ? 0 : position;
}

__kernel void nv12_to_rgb(__global const uchar *frame, __global uchar *rgb, int width, int height,
                          int pitch, int out_width, int out_height)
{
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= out_width || y >= out_height)
        return;

    float at_x = source_of(x, out_width, width), at_y = source_of(y, out_height, height);
    int left = min((int)at_x, width - 1), right = min(left + 1, width - 1);
    int top = min((int)at_y, height - 1), bottom = min(top + 1, height - 1);
    float across = at_x - left, down = at_y - top;

    __global const uchar *upper = frame + top * pitch, *lower = frame + bottom * pitch;
    __global const uchar *upper_uv = frame + (height + top / 2) * pitch;
    __global const uchar *lower_uv = frame + (height + bottom / 2) * pitch;
    Colour sum = {0, 0, 0};
    sum = add_pixel(sum, (1 - across) * (1 - down), upper, upper_uv, left);
    sum = add_pixel(sum, across * (1 - down), upper, upper_uv, right);
    sum = add_pixel(sum, (1 - across) * down, lower, lower_uv, left);
    sum = add_pixel(sum, across * down, lower, lower_uv, right);

    __global uchar *pixel = rgb + 3 * (y * out_width + x);
    pixel[0] = to_byte(sum.red);
    pixel[1] = to_byte(sum.green);
    pixel[2] = to_byte(sum.blue);
}
