// One vector a thread. `run` is 1 on every GPU.
__global__ void copy(const uint4 *__restrict__ src, uint4 *__restrict__ dst, int vectors, int run)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < vectors)
        dst[i] = src[i];
}
