// Douglas-Peucker, several levels in one cooperative launch. A warp takes 32 frames in a row:
// each lane does one frame's bookkeeping, and teams of lanes share the reading of its values.

#include <cooperative_groups.h>

#include "segment.h"

constexpr int THREADS = 1024;
constexpr int WARP = 32, TEAM = 4;
constexpr int HELD = 4;  // loads that a lane keeps for the second pass: up to 64 dimensions
constexpr unsigned ALL_LANES = ~0u;

template <int N> struct __align__(4 * N) Floats {
    float at[N];
};

__device__ float team_sum(float value)
{
    for (int step = 1; step < TEAM; step *= 2)
        value += __shfl_xor_sync(ALL_LANES, value, step);
    return value;
}

// All lanes call this together, each team for its own frame. It loads N floats at a time.
template <int N>
__device__ Sums team_sums(const float *__restrict__ frames, int i, Segment segment, int dims)
{
    auto row = [&](int index) { return (const Floats<N> *)(frames + index * dims); };
    auto frame = row(i), start = row(min(segment.newer, segment.older)),
         end = row(max(segment.newer, segment.older));
    int count = is_open(segment) ? dims / N : 0;
    struct Differences {
        Floats<N> p, d;
    };
    auto load = [&](int k) {
        Differences part = {};
        if (k < count) {
            Floats<N> x = frame[k], a = start[k], b = end[k];
            for (int j = 0; j < N; j++)
                part.p.at[j] = x.at[j] - a.at[j], part.d.at[j] = b.at[j] - a.at[j];
        }
        return part;
    };
    Differences held[HELD];
    for (int k = 0; k < HELD; k++)
        held[k] = load(k * TEAM + threadIdx.x % TEAM);
    auto for_values = [&](auto visit) {
        auto visit_all = [&](Differences part) {
            for (int j = 0; j < N; j++)
                visit(part.p.at[j], part.d.at[j]);
        };
        for (Differences part : held)
            visit_all(part);
#pragma unroll 1
        for (int k = HELD * TEAM + threadIdx.x % TEAM; k < count; k += TEAM)
            visit_all(load(k));
    };

    float chord2 = 0, along = 0, off2 = 0;
    for_values([&](float p, float d) { chord2 += d * d, along += p * d; });
    chord2 = team_sum(chord2);
    along = team_sum(along) / chord2;
    for_values([&](float p, float d) { off2 += (p - along * d) * (p - along * d); });
    return {chord2, along, team_sum(off2)};
}

// The sums of each lane's own frame: a team works through its lanes' frames in turn.
__device__ Sums own_sums(const float *frames, int i, Segment segment, int dims)
{
    bool aligned = (size_t)frames % 16 == 0 && dims % 4 == 0;
    Sums own = {};
    for (int turn = 0; turn < TEAM; turn++) {
        Segment shared = {__shfl_sync(ALL_LANES, segment.newer, turn, TEAM),
                          __shfl_sync(ALL_LANES, segment.older, turn, TEAM)};
        int frame = is_open(shared) ? i - i % TEAM + turn : 0;
        Sums sums = aligned ? team_sums<4>(frames, frame, shared, dims)
                            : team_sums<1>(frames, frame, shared, dims);
        if (i % TEAM == turn)
            own = sums;
    }
    return own;
}

// Score and index form one 64-bit number, and a warp offers one of those for each segment.
__device__ void offer(Winner *winners, int i, Segment segment, unsigned score)
{
    unsigned slot = slot_of(segment);
    unsigned long long bid = score ? (unsigned long long)score << 32 | ~(unsigned)i : 0;
    for (int step = 1; step < WARP; step *= 2) {
        unsigned long long other = __shfl_down_sync(ALL_LANES, bid, step);
        if (__shfl_down_sync(ALL_LANES, slot, step) == slot)
            bid = max(bid, other);
    }
    bool is_first = __shfl_up_sync(ALL_LANES, slot, 1) != slot || i % WARP == 0;
    if (is_first && bid)
        atomicMax((unsigned long long *)&winners[slot], bid);
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
split_levels(const float *__restrict__ frames, unsigned char *keep, Segment *segments,
             Winner *winners, volatile int *depth, unsigned *more, int n, int dims, float error,
             int first_level, int levels)
{
    // Neighbouring rows go to different blocks, since the open frames often lie together.
    int warp = threadIdx.x / WARP * gridDim.x + blockIdx.x, warps = gridDim.x * THREADS / WARP;
    int rows = (n - 1) / WARP + 1;
    for (int level = first_level; level < first_level + levels; level++) {
        bool splits = false;
        for (int row = warp; row < rows; row += warps) {
            // Odd levels go backwards, and so start on what the cache still holds.
            int i = (level % 2 ? rows - 1 - row : row) * WARP + threadIdx.x % WARP;
            Segment segment = i < n ? descend(i, n, level, segments, winners, keep) : Segment{};
            if (!__any_sync(ALL_LANES, is_open(segment)))
                continue;
            Sums sums = own_sums(frames, i, segment, dims);
            unsigned score =
                is_open(segment) ? score_frame(sums, frames, i, segment, dims, error) : 0;
            offer(winners, i, segment, score);
            splits |= score != 0;
        }
        if (__syncthreads_or(splits) && threadIdx.x == 0)
            *depth = level + 1;
        cooperative_groups::this_grid().sync();
        if (*depth <= level)
            return;
    }
    if (blockIdx.x == 0 && threadIdx.x == 0)
        *more = 1;
}
