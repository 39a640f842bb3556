// Histogram equalization in one cooperative launch, a block to each multiprocessor. The blocks
// count their pixels, wait until all the counts are in, and look the same pixels up.

constexpr unsigned THREADS = 1024;
constexpr unsigned HELD = 4;  // 16-pixel vectors in a thread's registers: all of a 4K image on 128 SMs
constexpr unsigned WARP = 32, ALL_LANES = ~0u;

// Every lane has its own counter for each level, so no image causes bank conflicts.
struct __align__(16) Counts {
    unsigned of[256][WARP];

    __device__ void clear()
    {
        for (unsigned i = threadIdx.x; i < sizeof of / 16; i += THREADS)
            ((uint4 *)of)[i] = uint4{};
    }

    __device__ void add(unsigned level) { atomicAdd(&of[level][threadIdx.x % WARP], 1); }

    __device__ void add_four(unsigned word)
    {
        for (int byte = 0; byte < 4; byte++)
            add(word >> 8 * byte & 255);
    }

    __device__ unsigned total(unsigned level) const
    {
        unsigned sum = 0;
        for (unsigned i = 0; i < WARP / 4; i++) {
            uint4 four = ((const uint4 *)of[level])[(level + i) % (WARP / 4)];
            sum += four.x + four.y + four.z + four.w;
        }
        return sum;
    }
};

__device__ uint4 load_afresh(const unsigned *words)
{
    uint4 four;
    asm volatile("ld.volatile.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(four.x), "=r"(four.y), "=r"(four.z), "=r"(four.w)
                 : "l"(words)
                 : "memory");
    return four;
}

// One warp, eight levels a lane. Bins only grow, so they are complete once they add up to n:
// watching for that is the barrier between the blocks, and costs less than a separate one.
__device__ void make_table(const unsigned *bins, unsigned char *table, unsigned n, bool plain_cdf)
{
    unsigned lane = threadIdx.x, cdf[8], through;
    do {
        uint4 low = load_afresh(bins + 8 * lane), high = load_afresh(bins + 8 * lane + 4);
        unsigned own[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
        through = 0;
        for (int i = 0; i < 8; i++)
            cdf[i] = through += own[i];
        for (unsigned step = 1; step < WARP; step *= 2) {
            unsigned below = __shfl_up_sync(ALL_LANES, through, step);
            through += lane >= step ? below : 0;
        }
    } while (!__any_sync(ALL_LANES, through >= n));

    unsigned before = through - cdf[7], darkest = 0;  // the count of the darkest level present
    for (int i = 7; i >= 0; i--) {
        cdf[i] += before;
        darkest = cdf[i] ? cdf[i] : darkest;
    }
    darkest = __shfl_sync(ALL_LANES, darkest, __ffs(__ballot_sync(ALL_LANES, darkest)) - 1);

    float scale = __fdiv_rn(255, n - darkest);
    for (int i = 0; i < 8; i++) {
        unsigned level = 8 * lane + i;
        if (plain_cdf)
            table[level] = cdf[i] * 255ull / n;
        else
            table[level] = darkest == n ? level : __float2uint_rn((cdf[i] - darkest) * scale);
    }
}

// The last block to have read the bins zeroes them, and the tally, for the next call.
__device__ void leave_bins_zero(unsigned *bins, unsigned *readers)
{
    bool is_last = threadIdx.x % WARP == 0 && atomicInc(readers, gridDim.x - 1) == gridDim.x - 1;
    if (__any_sync(ALL_LANES, is_last))
        for (unsigned level = threadIdx.x % WARP; level < 256; level += WARP)
            bins[level] = 0;
}

__device__ unsigned look_up_four(const unsigned char *table, unsigned word)
{
    return table[word & 255] | table[word >> 8 & 255] << 8 | table[word >> 16 & 255] << 16 |
           table[word >> 24] << 24;
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
equalize(const unsigned char *src, unsigned char *dst, unsigned *bins, unsigned *readers, int n,
         int plain_cdf)
{
    __shared__ Counts counts;
    __shared__ unsigned char table[256];
    unsigned thread = blockIdx.x * THREADS + threadIdx.x, threads = gridDim.x * THREADS;
    unsigned vectors = ((size_t)src | (size_t)dst) % 16 ? 0 : n / 16;
    unsigned first_single = vectors * 16 + threads - 1 - thread;  // the last threads are the idlest

    uint4 held[HELD];
    unsigned batch = thread, stride = HELD * threads;
    auto for_batch = [&](auto visit) {
        for (unsigned k = 0; k < HELD; k++)
            if (batch + k * threads < vectors)
                visit(held[k], batch + k * threads);
    };
    auto load = [&](uint4 &pixels, unsigned i) { pixels = ((const uint4 *)src)[i]; };

    for_batch(load);
    counts.clear();
    __syncthreads();
    for (unsigned i = first_single; i < n; i += threads)
        counts.add(src[i]);
    for (;;) {
        for_batch([&](uint4 pixels, unsigned) {
            counts.add_four(pixels.x);
            counts.add_four(pixels.y);
            counts.add_four(pixels.z);
            counts.add_four(pixels.w);
        });
        if (batch + stride >= vectors)
            break;
        batch += stride;
        for_batch(load);
    }
    __syncthreads();

    if (threadIdx.x < 256)
        if (unsigned count = counts.total(threadIdx.x))
            atomicAdd(bins + threadIdx.x, count);
    if (threadIdx.x < WARP)
        make_table(bins, table, n, plain_cdf);
    __syncthreads();

    // Backwards: the last batch is still in registers, and those before it in the cache.
    for (;;) {
        for_batch([&](uint4 pixels, unsigned i) {
            ((uint4 *)dst)[i] = {look_up_four(table, pixels.x), look_up_four(table, pixels.y),
                                 look_up_four(table, pixels.z), look_up_four(table, pixels.w)};
        });
        if (batch == thread)
            break;
        batch -= stride;
        for_batch(load);
    }
    for (unsigned i = first_single; i < n; i += threads)
        dst[i] = table[src[i]];
    if (threadIdx.x < WARP)
        leave_bins_zero(bins, readers);
}
