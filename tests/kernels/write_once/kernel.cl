// Every built-in of the prelude, and each place where CUDA C++ reads OpenCL C differently.
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable

#define BITS 6
#define SIZE (1 << BITS)
#if SIZE != 64 || (256 >> BITS) != 4 || !defined(__OPENCL_VERSION__)
#error the preprocessor no longer shifts
#endif

typedef struct {
    int new;
    char class;
} Pair;

enum { FLAG = 1 << 3 };
constant int primes[1 << 2] = {2, 3, 5, 7};
const __constant float third = 1 / 3.0f;

static inline int prime_at(__constant int *table, uint i)
{
    return table[i & 3];
}

Pair pair_of(long value)
{
    Pair this = {value >> 8, value};
    return this;
}

#define INTEGERS(T) { \
    T p = a, q = b, r = c, shifted = p; \
    *out++ = min(p, q); *out++ = max(p, q); *out++ = clamp(p, min(q, r), max(q, r)); \
    *out++ = abs(p); *out++ = abs_diff(p, q); *out++ = add_sat(p, q); *out++ = sub_sat(p, q); \
    *out++ = hadd(p, q); *out++ = rhadd(p, q); *out++ = clz(p); *out++ = popcount(p); \
    *out++ = rotate(p, q); *out++ = mul_hi(p, q); *out++ = mad_hi(p, q, r); \
    *out++ = select(p, q, r); *out++ = bitselect(p, q, r); \
    *out++ = p << q; *out++ = p >> q; *out++ = p >> (q + 1) << 2; \
    shifted <<= q; *out++ = shifted; shifted >>= r & 63 | 32; *out++ = shifted; \
    *out++ = convert_##T##_sat(a); *out++ = convert_##T##_sat((ulong)a); *out++ = convert_##T(b); \
    *out++ = convert_##T##_sat(x); *out++ = convert_##T##_sat_rte(x); \
    *out++ = convert_##T##_sat_rtp(x); *out++ = convert_##T##_sat_rtn(x); \
    *out++ = as_int(convert_float(p)); *out++ = as_int(convert_float_rtz(p)); \
    *out++ = as_int(convert_float_rtp(p)); *out++ = as_int(convert_float_rtn(p)); }

__attribute__((reqd_work_group_size(SIZE, 1, 1)))
kernel void integers(global const long *restrict whole, global const float *real,
                     global long *exact, int n)
{
    size_t i = get_global_id(0);
    if (i >= n)
        return;
    long a = whole[3 * i], b = whole[3 * i + 1], c = whole[3 * i + 2];
    private float x = real[2 * i];
    global long *out = exact + 272 * i;
    INTEGERS(char) INTEGERS(uchar) INTEGERS(short) INTEGERS(ushort)
    INTEGERS(int) INTEGERS(uint) INTEGERS(long) INTEGERS(ulong)
    int blockDim = get_local_size(0);
    *out++ = blockDim + get_local_id(0) + 100 * get_group_id(0) + 10000 * get_num_groups(0);
    *out++ = get_global_size(0) + get_global_size(1) + get_global_id(2) + get_global_offset(0);
    *out++ = (char)a;
    *out++ = (unsigned char)a + (signed char)b;
    *out++ = pair_of(a).new + (long)pair_of(a).class;
    *out++ = prime_at(primes, a) | FLAG;
    *out++ = abs((int)a % 100) - 200;
    *out++ = any((int)a) + 2 * all((short)b);
    *out++ = mul24((int)(short)a, (int)(short)b);
    *out++ = mad24((uint)(ushort)a, (uint)(uchar)b, (uint)c);
    *out++ = isnan(x) + 2 * isinf(x) + 4 * isfinite(x) + 8 * signbit(x);
    *out++ = convert_int_rte(fmod(real[2 * i + 1], 1000.0f));
    *out++ = as_uint(bitselect(real[2 * i + 1], 1.5f, as_float(0x807f0000)));
    *out++ = sizeof(long) + sizeof(size_t) + sizeof(Pair);
    *out++ = (long)INT_MAX + UCHAR_MAX + CHAR_MIN + SHRT_MIN + UINT_MAX;
    *out++ = as_int(FLT_MAX) ^ as_int(FLT_EPSILON) ^ as_int(M_PI_F) ^ as_int(INFINITY);
}

__kernel void reals(__global const float *real, __global float *close, int n)
{
    int i = get_global_id(0);
    if (i >= n)
        return;
    float x = real[2 * i + 1], size = fabs(x) + 0.5f, other;
    float values[] = {
        mad(x, x, third), mix(x, 2.0f, 0.25f), step(0.5f, x), smoothstep(-1.0f, 2.0f, x), sign(x),
        degrees(x), radians(x), pown(x, 3), powr(size, x), clamp(x, -1.0f, 1.0f), min(x, 0.5f),
        max(x, 0.5f), sqrt(size), rsqrt(size), exp(x), log(size), sin(x), atan2(x, size),
        round(x), fma(x, x, x), native_divide(x, size), native_recip(size), native_sqrt(size),
        native_exp(x), native_log2(size), half_cos(x), native_powr(size, 2.0f), i,
    };
    for (int k = 0; k < 28; k++)
        close[32 * i + k] = values[k];
    close[32 * i + 28] = fract(x, &other);
    close[32 * i + 29] = other;
    close[32 * i + 30] = sincos(x, &other);
    close[32 * i + 31] = other;
}

__kernel void together(__global const long *whole, __global int *words, __global long *longs, int n)
{
    __local int tile[SIZE], total;
    volatile local uint counts[2][2 * 2];
    int item = get_local_id(0), i = get_global_id(0), value = i < n ? whole[3 * i] >> 3 : 0;
    tile[item] = value;
    if (item < 8)
        counts[item / 4][item % 4] = 0;
    if (item == 0)
        total = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&total, tile[SIZE - 1 - item] & item);
    atomic_inc(&counts[value & 1][item & 3]);
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (item == 0) {
        atomic_add(words, total);
        atomic_sub(words + 1, counts[1][2]);
    }
    atomic_dec(words + 2);
    atomic_min(words + 3, value);
    atomic_max((__global uint *)words + 4, value);
    atomic_xor(words + 5, value);
    atomic_or(words + 6, 1 << i % 29);
    atomic_add(words + 8, atomic_cmpxchg(words + 7, 0, 5) == 0);
    atomic_add(words + 10, atomic_xchg(words + 9, 3));
    atom_add(longs, (long)value << 20);
    atom_min(longs + 1, (long)value << 20);
}
