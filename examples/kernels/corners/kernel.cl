// A pixel is a corner when 9 in a row, of the 16 on a circle around it, are all brighter or all
// darker than it by more than the threshold. Its score is the highest threshold that it would pass.
// A work-item takes a run of pixels along a row, in loops that a CPU's compiler vectorizes.
#define RADIUS 3

// Every arc holds one of each opposite pair, which rules out most pixels.
uchar may_be_corner(__global const uchar *p, int w, uchar threshold)
{
    uchar north = p[-3 * w], south = p[3 * w], west = p[-3], east = p[3];
    return (min(max(north, south), max(west, east)) > add_sat(*p, threshold)) |
           (max(min(north, south), min(west, east)) < sub_sat(*p, threshold));
}

// The highest value that all nine pixels of some arc reach.
#define FOR_RING _Pragma("unroll") for (int i = 0; i < 16; i++)
__attribute__((always_inline)) uchar best_arc(const uchar *ring)
{
    uchar threes[16], best = 0;
    FOR_RING threes[i] = min(min(ring[i], ring[(i + 1) % 16]), ring[(i + 2) % 16]);
    FOR_RING best = max(best, min(min(threes[i], threes[(i + 3) % 16]), threes[(i + 6) % 16]));
    return best;
}

void score_run(__global const uchar *restrict p, __global uchar *restrict scores, int count, int w,
               uchar threshold)
{
    for (int x = 0; x < count; x++, p++) {
        uchar ring[16] = {p[-3 * w], p[-3 * w + 1], p[-2 * w + 2], p[-w + 3],
                          p[3],      p[w + 3],      p[2 * w + 2],  p[3 * w + 1],
                          p[3 * w],  p[3 * w - 1],  p[2 * w - 2],  p[w - 3],
                          p[-3],     p[-w - 3],     p[-2 * w - 2], p[-3 * w - 1]};
        uchar brighter = sub_sat(best_arc(ring), *p);
        FOR_RING ring[i] = ~ring[i];
        uchar best = max(brighter, sub_sat(best_arc(ring), (uchar)~*p));
        scores[x] = best > threshold ? best - 1 : 0;
    }
}

__kernel void score(__global const uchar *src, __global uchar *scores, int width, int run,
                    uchar threshold)
{
    int left = RADIUS + get_global_id(0) * run, first = (RADIUS + get_global_id(1)) * width + left;
    int count = min(run, width - RADIUS - left);
    uchar candidates = 0;
    for (int x = 0; x < count; x++)
        candidates |= may_be_corner(src + first + x, width, threshold);
    if (candidates)
        score_run(src + first, scores + first, count, width, threshold);
}

uchar is_peak(__global const uchar *p, int w)
{
    uchar above = max(max(p[-w - 1], p[-w]), p[-w + 1]), below = max(max(p[w - 1], p[w]), p[w + 1]);
    return *p > max(max(above, below), max(p[-1], p[1]));
}

__kernel void keep_peaks(__global const uchar *scores, __global int *xy, __global uint *count,
                         int width, int run, int most)
{
    int left = RADIUS + get_global_id(0) * run, y = RADIUS + get_global_id(1);
    int right = min(left + run, width - RADIUS);
    __global const uchar *line = scores + y * width;
    uchar corners = 0;
    for (int x = left; x < right; x++)
        corners |= line[x];
    for (int x = left; corners && x < right; x++) {
        if (!line[x] || !is_peak(line + x, width))
            continue;
        uint row = atomic_inc(count); // counts on past the end, so that an overflow is noticed
        if (row < (uint)most) {
            xy[2 * row] = x;
            xy[2 * row + 1] = y;
        }
    }
}
