// A pixel is a corner when 9 in a row, of the 16 on a circle around it, are all brighter or all
// darker than it by more than the threshold. Its score is the highest threshold that it would pass.
#define RADIUS 3
#define ARC 9

bool has_circle(int x, int y, int width, int height)
{
    return x >= RADIUS && y >= RADIUS && x < width - RADIUS && y < height - RADIUS;
}

int contrast(__global const uchar *p, int w, int threshold)
{
    // Every arc holds one of each opposite pair, which rules out most pixels.
    int north = p[-3 * w], south = p[3 * w], west = p[-3], east = p[3];
    if (min(max(north, south), max(west, east)) <= *p + threshold &&
        max(min(north, south), min(west, east)) >= *p - threshold)
        return 0;

    int ring[16] = {north, p[-3 * w + 1], p[-2 * w + 2], p[-w + 3],
                    east,  p[w + 3],      p[2 * w + 2],  p[3 * w + 1],
                    south, p[3 * w - 1],  p[2 * w - 2],  p[w - 3],
                    west,  p[-w - 3],     p[-2 * w - 2], p[-3 * w - 1]};
    int best = 0;
#pragma unroll
    for (int start = 0; start < 16; start++) {
        int darkest = 255, brightest = 0;
#pragma unroll
        for (int i = 0; i < ARC; i++) {
            darkest = min(darkest, ring[(start + i) % 16]);
            brightest = max(brightest, ring[(start + i) % 16]);
        }
        best = max(best, max(darkest - *p, *p - brightest));
    }
    return best;
}

__kernel void score(__global const uchar *src, __global uchar *scores, int width, int height,
                    uchar threshold)
{
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= width)
        return;
    int best = has_circle(x, y, width, height) ? contrast(src + y * width + x, width, threshold) : 0;
    scores[y * width + x] = best > threshold ? best - 1 : 0;
}

__kernel void keep_peaks(__global const uchar *scores, __global int *xy, __global uint *count,
                         int width, int height, int most)
{
    int x = get_global_id(0), y = get_global_id(1);
    if (!has_circle(x, y, width, height) || !scores[y * width + x])
        return;
    __global const uchar *own = scores + y * width + x;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++)
            if ((dx || dy) && own[dy * width + dx] >= *own)
                return;
    uint row = atomic_inc(count); // counts on past the end, so that an overflow is noticed
    if (row < (uint)most) {
        xy[2 * row] = x;
        xy[2 * row + 1] = y;
    }
}
