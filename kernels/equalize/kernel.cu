// Histogram equalization in one cooperative launch, a block to each multiprocessor. The blocks
// count their pixels, wait until all the counts are in, and look the same pixels up.

constexpr unsigned THREADS = 1024;
constexpr unsigned WARP = 32, ALL_LANES = ~0u;

// A block's histogram. Each lane has its own copy, so no image causes bank conflicts.
struct Counts {
    unsigned of[256 * WARP];

    __device__ void clear()
    {
        for (unsigned i = threadIdx.x; i < 256 * WARP; i += THREADS)
            of[i] = 0;
    }

    __device__ void add(unsigned level) { atomicAdd(&of[level * WARP + threadIdx.x % WARP], 1); }

    __device__ void add(uint4 pixels)
    {
        unsigned words[] = {pixels.x, pixels.y, pixels.z, pixels.w};
        for (int i = 0; i < 16; i++)
            add(words[i / 4] >> i % 4 * 8 & 255);
    }

    __device__ unsigned total(unsigned level) const
    {
        unsigned sum = 0;
        for (unsigned copy = 0; copy < WARP; copy++)
            sum += of[level * WARP + (level + copy) % WARP];
        return sum;
    }
};

// The image's histogram lies in groups of eight levels, 1 KiB apart, since each slice of the L2
// cache does its atomics one by one. The gaps hold a second histogram and the word that says whose
// turn it is: a call fills one and zeroes the other, and so never waits to clean up.
constexpr unsigned SECOND = 128, TURN = 64;

__device__ unsigned *bin(unsigned *bins, unsigned level)
{
    return bins + level / 8 * 256 + level % 8;
}

__device__ void load_afresh(unsigned *to, const unsigned *from)
{
    asm volatile("ld.volatile.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "l"(from)
                 : "memory");
}

// One warp, eight levels a lane. Bins only grow, so they are complete once they add up to n:
// watching for that is the barrier between the blocks, and costs less than a separate one.
__device__ void make_table(unsigned *bins, unsigned char *table, unsigned n, bool plain_cdf)
{
    unsigned lane = threadIdx.x, cdf[8], through;
    // Looking too early would only hold up the other blocks' atomics.
    for (unsigned started = clock(); (unsigned)clock() - started < 600;)
        continue;
    do {
        load_afresh(cdf, bin(bins, 8 * lane));
        load_afresh(cdf + 4, bin(bins, 8 * lane + 4));
        for (int i = 1; i < 8; i++)
            cdf[i] += cdf[i - 1];
        through = cdf[7];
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

    float scale = __fdiv_rn(255, max(n - darkest, 1));
    for (unsigned i = 0, level = 8 * lane; i < 8; i++, level++)
        table[level] = darkest == n ? level : __float2uint_rn((cdf[i] - darkest) * scale);
    if (__builtin_expect(plain_cdf, false))
        for (unsigned i = 0; i < 8; i++)
            table[8 * lane + i] = cdf[i] * 255ull / n;
}

__device__ uint4 look_up(const unsigned char *table, uint4 pixels)
{
    auto four = [&](unsigned word) -> unsigned {
        return table[word & 255] | table[word >> 8 & 255] << 8 | table[word >> 16 & 255] << 16 |
               table[word >> 24] << 24;
    };
    return {four(pixels.x), four(pixels.y), four(pixels.z), four(pixels.w)};
}

// A thread works in batches of HELD 16-pixel vectors. Pixels that fill no vector go one by one.
// Loads and stores are marked as streaming, since few of them are wanted again.
template <unsigned HELD, bool ONE_BATCH>
__device__ void equalize(const unsigned char *src, unsigned char *dst, unsigned *bins, unsigned n,
                         bool plain_cdf)
{
    __shared__ Counts counts;
    __shared__ unsigned char table[256];
    __shared__ unsigned turn;  // 0 or SECOND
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
    auto load = [&](uint4 &pixels, unsigned i) { pixels = __ldcs((const uint4 *)src + i); };

    for_batch(load);
    if (threadIdx.x == 0)
        turn = bins[TURN];
    counts.clear();
    __syncthreads();
#pragma unroll 1
    for (unsigned i = first_single; i < n; i += threads)
        counts.add(src[i]);
    for (;; batch += stride, for_batch(load)) {
        for_batch([&](uint4 pixels, unsigned) { counts.add(pixels); });
        if (ONE_BATCH || batch + stride >= vectors)
            break;
    }
    __syncthreads();

    if (threadIdx.x < 256)
        if (unsigned count = counts.total(threadIdx.x))
            atomicAdd(bin(bins + turn, threadIdx.x), count);
    if (threadIdx.x < WARP)
        make_table(bins + turn, table, n, plain_cdf);
    __syncthreads();
    if (thread < 256)
        *bin(bins + (turn ^ SECOND), thread) = 0;
    if (thread == 0)  // every block has some pixels, so all have read the turn by now
        bins[TURN] = turn ^ SECOND;

    // Backwards: the last batch is still in registers, and those before it may be in the cache.
    auto store = [&](uint4 from, unsigned i) { __stcs((uint4 *)dst + i, look_up(table, from)); };
    for (;; batch -= stride, for_batch(load)) {
        for_batch(store);
        if (ONE_BATCH || batch == thread)
            break;
    }
#pragma unroll 1
    for (unsigned i = first_single; i < n; i += threads)
        dst[i] = table[src[i]];
}

// For one vector a thread at most. So short a call runs each instruction once: less code is faster.
extern "C" __global__ void __launch_bounds__(THREADS, 1)
equalize_small(const unsigned char *src, unsigned char *dst, unsigned *bins, int n, int plain_cdf)
{
    equalize<1, true>(src, dst, bins, n, plain_cdf);
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
equalize_large(const unsigned char *src, unsigned char *dst, unsigned *bins, int n, int plain_cdf)
{
    equalize<4, false>(src, dst, bins, n, plain_cdf);
}
