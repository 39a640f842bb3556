// The peer: CUB's histogram, one block that makes the table, and a 16-byte lookup kernel.
#include <cub/cub.cuh>

struct Params {
    int height, width;
};

struct Buffers {
    const unsigned char *src;
    unsigned char *dst;
};

__global__ void make_table(const int *bins, unsigned char *table, int n)
{
    __shared__ cub::BlockScan<int, 256>::TempStorage storage;
    __shared__ int darkest;
    int own = bins[threadIdx.x], cdf;
    cub::BlockScan<int, 256>(storage).InclusiveSum(own, cdf);
    if (own && own == cdf)
        darkest = own;
    __syncthreads();
    table[threadIdx.x] =
        darkest == n ? threadIdx.x : __float2uint_rn((cdf - darkest) * (255.0f / (n - darkest)));
}

__global__ void look_up(Buffers images, const unsigned char *table, int n)
{
    __shared__ unsigned char levels[256];
    levels[threadIdx.x] = table[threadIdx.x];
    __syncthreads();
    int i = blockIdx.x * 256 + threadIdx.x;
    if (i < n / 16) {
        uint4 pixels = ((const uint4 *)images.src)[i];
        for (unsigned char &pixel : (unsigned char(&)[16])pixels)
            pixel = levels[pixel];
        ((uint4 *)images.dst)[i] = pixels;
    }
    if (i < n % 16)
        images.dst[n - 1 - i] = levels[images.src[n - 1 - i]];
}

// `space` is device memory: the bins, the table, then room for CUB.
extern "C" int cub_equalize(char *space, const Params *params, const Buffers *images)
{
    int n = params->height * params->width, *bins = (int *)space;
    unsigned char *table = (unsigned char *)space + 1024;
    size_t room = (16 << 20) - 2048;
    cudaError_t status =
        cub::DeviceHistogram::HistogramEven(space + 2048, room, images->src, bins, 257, 0, 256, n);
    make_table<<<1, 256>>>(bins, table, n);
    look_up<<<n / 4096 + 1, 256>>>(*images, table, n);
    return status;
}
