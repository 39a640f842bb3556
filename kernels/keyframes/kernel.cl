// One level of Douglas-Peucker in two launches, since OpenCL 1.1 has only 32-bit atomics: the
// first finds each segment's greatest distance, the second the first frame that has it.

#include "segment.h"

float sum_of(float4 four)
{
    return (four.x + four.y) + (four.z + four.w);
}

Sums sums_of(__global const float *frame, __global const float *start, __global const float *end,
             int dims)
{
    float4 chord2 = 0, along = 0, off2 = 0;
    for (int k = 0; k < dims / 4; k++) {
        float4 origin = vload4(k, start), d = vload4(k, end) - origin;
        chord2 += d * d;
        along += (vload4(k, frame) - origin) * d;
    }
    for (int k = dims & ~3; k < dims; k++) {
        float d = end[k] - start[k];
        chord2.x += d * d;
        along.x += (frame[k] - start[k]) * d;
    }
    Sums sums = {sum_of(chord2), sum_of(along) / sum_of(chord2), 0};
    for (int k = 0; k < dims / 4; k++) {
        float4 origin = vload4(k, start);
        float4 off = vload4(k, frame) - origin - sums.along * (vload4(k, end) - origin);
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
                      int n, int dims, float error, int level)
{
    uint slot = 0, best = 0;
    for (int i = get_global_id(0) * RUN, stop = min(i + RUN, n); i < stop; i++) {
        Segment segment = descend(i, n, level, segments, winners, keep);
        if (!is_open(segment))
            continue;
        if (slot != slot_of(segment)) {
            if (best)
                atomic_max(&winners[slot].score, best);
            slot = slot_of(segment);
            best = 0;
        }
        Sums sums = sums_of(frames + i * dims, frames + min(segment.newer, segment.older) * dims,
                            frames + max(segment.newer, segment.older) * dims, dims);
        uint score = score_frame(sums, frames, i, segment, dims, error);
        scores[i] = score;
        best = max(best, score);
    }
    if (best)
        atomic_max(&winners[slot].score, best);
}

__kernel void pick(__global const Segment *segments, __global Winner *winners,
                   __global const uint *scores, __global uint *more, int n)
{
    bool splits = false;
    for (int i = get_global_id(0) * RUN, stop = min(i + RUN, n); i < stop; i++) {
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
