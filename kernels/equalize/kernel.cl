// Histogram equalization in three steps: count the levels, make a table, look each pixel up.

// How many whole 16-pixel vectors can be moved as such. The pixels after them go one by one.
uint whole_vectors(size_t addresses, uint n)
{
    return addresses % 16 ? 0 : n / 16;
}

void count_four(__local uint *counts, uchar4 pixels)
{
    atomic_inc(counts + pixels.x);
    atomic_inc(counts + pixels.y);
    atomic_inc(counts + pixels.z);
    atomic_inc(counts + pixels.w);
}

__kernel void histogram(__global const uchar *src, __global uint *bins, int n)
{
    __local uint counts[256];
    for (uint level = get_local_id(0); level < 256; level += GROUP)
        counts[level] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    uint item = get_global_id(0), items = get_global_size(0);
    uint vectors = whole_vectors((size_t)src, n);
    for (uint i = item; i < vectors; i += items) {
        uint4 words = ((__global const uint4 *)src)[i];
        uint level = words.x & 255;
        if (all(words == level * 0x01010101u)) {  // flat areas would queue up on one counter
            atomic_add(counts + level, 16);
        } else {
            count_four(counts, as_uchar4(words.x));
            count_four(counts, as_uchar4(words.y));
            count_four(counts, as_uchar4(words.z));
            count_four(counts, as_uchar4(words.w));
        }
    }
    for (uint i = vectors * 16 + item; i < n; i += items)
        atomic_inc(counts + src[i]);
    barrier(CLK_LOCAL_MEM_FENCE);

    for (uint level = get_local_id(0); level < 256; level += GROUP)
        if (counts[level])
            atomic_add(bins + level, counts[level]);
}

// 255.0f / count, correctly rounded. OpenCL's own division may be off by 2.5 ulp.
float scale_for(uint count)
{
    ulong dividend = (ulong)255 << 56, divisor = (ulong)(float)count;
    ulong inexact = dividend % divisor != 0;
    return (float)(dividend / divisor | inexact) * 0x1p-56f;
}

// One group of 64 work-items, four levels each. It leaves the bins zero for the next call.
__kernel void make_table(__global uint4 *bins, __global uchar4 *table, int n, int plain_cdf)
{
    __local uint totals[64];
    __local uint darkest;  // how many pixels have the darkest level present
    uint item = get_local_id(0);
    uint4 own = bins[item];
    bins[item] = 0;
    uint4 cdf = own.xxxx + (uint4)(0, own.yyy) + (uint4)(0, 0, own.zz) + (uint4)(0, 0, 0, own.w);
    totals[item] = cdf.w;
    barrier(CLK_LOCAL_MEM_FENCE);

    uint before = 0;
    for (uint other = 0; other < 64; other++)
        before += other < item ? totals[other] : 0;
    if (before == 0 && cdf.w != 0)
        darkest = own.x ? own.x : own.y ? own.y : own.z ? own.z : own.w;
    cdf += before;
    barrier(CLK_LOCAL_MEM_FENCE);

    if (plain_cdf)
        table[item] = convert_uchar4(convert_ulong4(cdf) * 255 / (ulong)n);
    else if (darkest == n)
        table[item] = convert_uchar4(item * 4 + (uint4)(0, 1, 2, 3));
    else
        table[item] = convert_uchar4_sat_rte(
            convert_float4(sub_sat(cdf, (uint4)darkest)) * scale_for(n - darkest));
}

uint look_up_four(__global const uchar *table, uint word)
{
    uchar4 pixels = as_uchar4(word);
    return as_uint((uchar4)(table[pixels.x], table[pixels.y], table[pixels.z], table[pixels.w]));
}

// Sixteen pixels a work-item.
__kernel void look_up(__global const uchar *src, __global const uchar *table, __global uchar *dst,
                      int n)
{
    uint item = get_global_id(0);
    if (item < whole_vectors((size_t)src | (size_t)dst, n)) {
        uint4 words = ((__global const uint4 *)src)[item];
        ((__global uint4 *)dst)[item] =
            (uint4)(look_up_four(table, words.x), look_up_four(table, words.y),
                    look_up_four(table, words.z), look_up_four(table, words.w));
    } else {
        for (uint i = item * 16; i < min(item * 16 + 16, (uint)n); i++)
            dst[i] = table[src[i]];
    }
}

// On a CPU device atomics are slow and a core does best on a long run of pixels, so one
// work-item takes a whole share. Four sets of counters keep equal neighbours from stalling it.
__kernel void histogram_on_cpu(__global const uchar *src, __global uint *bins, int n, int share)
{
    uint counts[4][256 + 8] = {{0}};
    uint i = get_global_id(0) * share, end = min(i + share, (uint)n);
    for (; i + 4 <= end; i += 4) {
        counts[0][src[i]]++;
        counts[1][src[i + 1]]++;
        counts[2][src[i + 2]]++;
        counts[3][src[i + 3]]++;
    }
    for (; i < end; i++)
        counts[0][src[i]]++;
    for (uint level = 0; level < 256; level++)
        atomic_add(bins + level,
                   counts[0][level] + counts[1][level] + counts[2][level] + counts[3][level]);
}

__kernel void look_up_on_cpu(__global const uchar *src, __global const uchar *table,
                             __global uchar *dst, int n, int share)
{
    size_t i = get_global_id(0) * share, end = min((uint)i + share, (uint)n);
    for (; i < end; i++)
        dst[i] = table[src[i]];
}
