// Each thread sums three neighbours in a row, for RUN columns.
extern "C" __global__ void smooth(float *dst, const float *src, int width, int height)
{
    int first = (blockIdx.x * blockDim.x + threadIdx.x) * RUN;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (y >= height)
        return;
    for (int x = first; x < min(first + RUN, width); x++) {
        int row = y * width;
        dst[row + x] = src[row + max(x - 1, 0)] + src[row + x] + src[row + min(x + 1, width - 1)];
    }
}
