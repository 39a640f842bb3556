// One level of Douglas-Peucker in two launches, since OpenCL 1.1 has only 32-bit atomics: the
// first finds each segment's greatest distance, the second the first frame that has it.

#include "segment.h"

float sum_of(float4 four)
{
    return (four.x + four.y) + (four.z + four.w);
}

// Some compilers turn vload4 into four loads, as they cannot know the alignment.
float4 load4(int k, __global const float *values, bool aligned)
{
    return aligned ? ((__global const float4 *)values)[k] : vload4(k, values);
}

Sums sums_of(__global const float *frame, __global const float *start, __global const float *end,
             int dims, bool aligned)
{
    float4 chord2 = 0, along = 0, off2 = 0;
    for (int k = 0; k < dims / 4; k++) {
        float4 origin = load4(k, start, aligned), d = load4(k, end, aligned) - origin;
        chord2 += d * d;
        along += (load4(k, frame, aligned) - origin) * d;
    }
    for (int k = dims & ~3; k < dims; k++) {
        float d = end[k] - start[k];
        chord2.x += d * d;
        along.x += (frame[k] - start[k]) * d;
    }
    Sums sums = {sum_of(chord2), sum_of(along) / sum_of(chord2), 0};
    for (int k = 0; k < dims / 4; k++) {
        float4 origin = load4(k, start, aligned);
        float4 d = load4(k, end, aligned) - origin;
        float4 off = load4(k, frame, aligned) - origin - sums.along * d;
        off2 += off * off;
    }
    for (int k = dims & ~3; k < dims; k++) {
        float off = frame[k] - start[k] - sums.along * (end[k] - start[k]);
        off2.x += off * off;
    }
    sums.off2 = sum_of(off2);
    return sums;
}

// A work-item takes a run of frames, and needs one atomic for all those in the same segment.
__kernel void measure(__global const float *frames, __global uchar *keep,
                      __global Segment *segments, __global Winner *winners, __global uint *scores,
                      int n, int dims, float error, int level, int run)
{
    bool aligned = (size_t)frames % 16 == 0 && dims % 4 == 0;
    uint slot = 0, best = 0;
    for (int i = get_global_id(0) * run, stop = min(i + run, n); i < stop; i++) {
        Segment segment = descend(i, n, level, segments, winners, keep);
        if (!is_open(segment))
            continue;
        if (slot != slot_of(segment)) {
            if (best)
                atomic_max(&winners[slot].score, best);
            slot = slot_of(segment);
            best = 0;
        }
        __global const float *start = frames + min(segment.newer, segment.older) * dims;
        __global const float *end = frames + max(segment.newer, segment.older) * dims;
        Sums sums = sums_of(frames + i * dims, start, end, dims, aligned);
        uint score = score_frame(sums, frames, i, segment, dims, error);
        scores[i] = score;
        best = max(best, score);
    }
    if (best)
        atomic_max(&winners[slot].score, best);
}

__kernel void pick(__global const Segment *segments, __global Winner *winners,
                   __global const uint *scores, __global uint *more, int n, int run)
{
    bool splits = false;
    for (int i = get_global_id(0) * run, stop = min(i + run, n); i < stop; i++) {
        Segment segment = segments[i];
        __global Winner *winner = winners + slot_of(segment);
        if (is_open(segment) && scores[i] && scores[i] == winner->score) {
            atomic_max(&winner->inverted_index, ~(uint)i);
            splits = true;
        }
    }
    if (splits)
        atomic_or(more, 1);
}
