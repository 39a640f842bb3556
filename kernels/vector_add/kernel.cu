// Four values a thread, in one 16-byte access where the pointers allow it.
extern "C" __global__ void vector_add(const float *a, const float *b, float *c, int n)
{
    unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
    bool aligned = ((size_t)a | (size_t)b | (size_t)c) % 16 == 0;
    if (aligned && thread < n / 4) {
        float4 x = ((const float4 *)a)[thread], y = ((const float4 *)b)[thread];
        ((float4 *)c)[thread] = make_float4(x.x + y.x, x.y + y.y, x.z + y.z, x.w + y.w);
    } else {
        for (unsigned i = thread * 4; i < min(thread * 4 + 4, (unsigned)n); i++)
            c[i] = a[i] + b[i];
    }
}
