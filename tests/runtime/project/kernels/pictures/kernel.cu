__global__ void scale_up(cudaTextureObject_t from, float4 *to, int width, int height)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height) {
        float4 pixel = tex2D<float4>(from, x + 0.5f, y + 0.5f);
        to[y * width + x] = make_float4(pixel.x * 255, pixel.y * 255, pixel.z * 255, pixel.w * 255);
    }
}

// The last row is left as it was filled.
__global__ void shift(cudaTextureObject_t from, float4 *to, int width, int height)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height - 1)
        to[y * width + x] = tex2D<float4>(from, x + 1.5f, y + 0.5f);
}

__global__ void flip(int *victim, int *flipped)
{
    extern __shared__ int words[];
    __shared__ int first[1024];
    int i = threadIdx.x;
    words[i] = i;
    first[i * 16] = *victim;
    __syncthreads();
    flipped[i] = words[63 - i] + first[(63 - i) * 16];
    if (i == 0)
        *victim = -1;
}
