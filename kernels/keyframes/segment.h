// What kernel.cl and kernel.cu share: how frames follow their segments, and how one is scored.

#ifdef __OPENCL_VERSION__
#define FUNCTION
#define GLOBAL __global
#else
#define FUNCTION __device__
#define GLOBAL
#define as_uint __float_as_uint
#endif

// Every frame keeps the ends of its own segment. `newer` is the one that the last split made.
typedef struct __attribute__((aligned(8))) {
    int newer, older;
} Segment;

// A segment's farthest frame. The index is inverted, so that the greater one is the first, and
// zero means that the segment does not split.
typedef struct __attribute__((aligned(8))) {
    unsigned inverted_index, score;
} Winner;

FUNCTION bool is_open(Segment segment)
{
    return segment.newer != segment.older;
}

// A frame becomes an end only once, and makes two segments. So each segment that ever exists has
// a slot of its own among the winners, and no slot needs clearing between levels.
FUNCTION unsigned slot_of(Segment segment)
{
    return 2u * segment.newer + (segment.older > segment.newer);
}

// Move frame i down to its segment on this level, marking it if it has just become an end.
FUNCTION Segment descend(int i, int n, int level, GLOBAL Segment *segments,
                         GLOBAL const Winner *winners, GLOBAL unsigned char *keep)
{
    Segment segment = {0, 0};
    if (level == 0) {
        keep[i] = i == 0 || i == n - 1;
        segment.older = i == 0 || i == n - 1 ? 0 : n - 1;
    } else {
        Segment parent = segments[i];
        if (!is_open(parent))
            return parent;
        int split = ~winners[slot_of(parent)].inverted_index;
        if (split == i) {
            keep[i] = 1;
        } else if (split >= 0) {
            segment.newer = split;
            segment.older = (i < split) == (parent.newer < split) ? parent.newer : parent.older;
        }
    }
    segments[i] = segment;
    return segment;
}

// With p = frame - start and d = end - start. Working from these differences, and from the part
// of p that lies off the line, keeps data far from the origin and long thin segments accurate.
typedef struct {
    float chord2;  // d.d
    float along;   // p.d / d.d
    float off2;    // |p - along * d|^2
} Sums;

// 0 unless the frame calls for a split; otherwise a number that grows with its distance.
// p was divided by 2^p_scale and d by 2^d_scale.
FUNCTION unsigned score_sums(Sums sums, int p_scale, int d_scale, float error)
{
    bool is_rounding = sums.off2 <= 0x1p-42f * (sums.along * sums.along * sums.chord2);
    float distance = is_rounding ? 0 : sqrt(sums.off2);
    bool splits = sums.chord2 == 0 ? distance > 0
                                   : ldexp(distance / sqrt(sums.chord2), p_scale - d_scale) > error;
    return splits ? as_uint(ldexp(distance, p_scale)) + 1 : 0;
}

// The slow way, for ends that coincide and for squares that leave a float's range.
FUNCTION unsigned score_scaled(GLOBAL const float *frame, GLOBAL const float *start,
                               GLOBAL const float *end, int dims, float error)
{
    float p_most = 0, d_most = 0;
    for (int k = 0; k < dims; k++) {
        float p = fabs(frame[k] - start[k]), d = fabs(end[k] - start[k]);
        if (!isfinite(p) || !isfinite(d))
            return 0;
        p_most = fmax(p_most, p);
        d_most = fmax(d_most, d);
    }
    int p_scale = p_most > 0 ? ilogb(p_most) : 0, d_scale = d_most > 0 ? ilogb(d_most) : 0;
    Sums sums = {0, 0, 0};
    for (int k = 0; k < dims; k++) {
        float d = ldexp(end[k] - start[k], -d_scale);
        sums.chord2 += d * d;
        sums.along += ldexp(frame[k] - start[k], -p_scale) * d;
    }
    sums.along = d_most > 0 ? sums.along / sums.chord2 : 0;
    for (int k = 0; k < dims; k++) {
        float off = ldexp(frame[k] - start[k], -p_scale) -
                    sums.along * ldexp(end[k] - start[k], -d_scale);
        sums.off2 += off * off;
    }
    return score_sums(sums, p_scale, d_scale, error);
}

FUNCTION unsigned score_frame(Sums sums, GLOBAL const float *frames, int i, Segment segment,
                              int dims, float error)
{
    float reach2 = sums.off2 + sums.along * sums.along * sums.chord2;
    if (sums.chord2 > 0x1p-60f && sums.chord2 < 0x1p60f && reach2 > 0x1p-60f && reach2 < 0x1p60f)
        return score_sums(sums, 0, 0, error);
    return score_scaled(frames + i * dims, frames + min(segment.newer, segment.older) * dims,
                        frames + max(segment.newer, segment.older) * dims, dims, error);
}
