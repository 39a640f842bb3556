// Each work-item sums three neighbours in a row, for RUN columns.
__kernel void smooth(__global float *dst, __global const float *src, int width, int height)
{
    int first = get_global_id(0) * RUN, y = get_global_id(1);
    if (y >= height)
        return;
    for (int x = first; x < min(first + RUN, width); x++) {
        int row = y * width;
        dst[row + x] = src[row + max(x - 1, 0)] + src[row + x] + src[row + min(x + 1, width - 1)];
    }
}
