#include "twice.h"

static __global__ void double_each(int *values, int count)
{
    const int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count)
        values[index] *= 2;
}

const char *twice(int *values, int count)
{
    const int threads = 256;
    const size_t bytes = count * sizeof *values;
    int *on_gpu = nullptr;

    cudaError_t error = cudaMalloc(&on_gpu, bytes);
    if (!error)
        error = cudaMemcpy(on_gpu, values, bytes, cudaMemcpyHostToDevice);
    if (!error) {
        double_each<<<(count + threads - 1) / threads, threads>>>(on_gpu, count);
        error = cudaGetLastError();
    }
    if (!error)
        error = cudaMemcpy(values, on_gpu, bytes, cudaMemcpyDeviceToHost);
    cudaFree(on_gpu);
    return error ? cudaGetErrorName(error) : nullptr;
}
