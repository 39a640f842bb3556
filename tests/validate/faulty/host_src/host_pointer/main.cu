// A host pointer handed to a CUDA kernel.
#include <stdio.h>

__global__ void twice(int *values)
{
    values[threadIdx.x] *= 2;
}

int main(void)
{
    int values[2] = {2, 3};
    twice<<<1, 2>>>(values); // the mistake
    cudaDeviceSynchronize();
    printf("%d %d\n", values[0], values[1]);
    return 0;
}
