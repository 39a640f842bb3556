extern "C" __global__ void histogram(const unsigned char *src, unsigned *counts, int n)
{
    __shared__ unsigned char bins[20];
    int i = blockIdx.x * blockDim.x + threadIdx.x, lane = threadIdx.x;
    if (lane < 20)
        bins[lane] = 0;
    __syncthreads();
    if (i < n)
        atomicAdd((unsigned *)&bins[src[i]], 1); // the mistake
    __syncthreads();
    if (lane < 16)
        atomicAdd(&counts[lane], bins[lane]);
}
