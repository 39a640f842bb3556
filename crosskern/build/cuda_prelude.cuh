// Scalar OpenCL C in CUDA. The kernel's text follows inside the same namespace, where these names
// hide CUDA's own, some of which mean something else. See cuda_from_opencl.py for the rest.

#pragma nv_diag_suppress 83, 161, 1097, 2361  // const twice, pragmas, attributes, narrowing

#define __OPENCL_VERSION__ 120
#define __OPENCL_C_VERSION__ 120
#define CL_VERSION_1_0 100
#define CL_VERSION_1_1 110
#define CL_VERSION_1_2 120
#define __ENDIAN_LITTLE__ 1
#define cl_khr_fp64 1
#define cl_khr_byte_addressable_store 1
#define cl_khr_global_int32_base_atomics 1
#define cl_khr_global_int32_extended_atomics 1
#define cl_khr_local_int32_base_atomics 1
#define cl_khr_local_int32_extended_atomics 1
#define cl_khr_int64_base_atomics 1
#define cl_khr_int64_extended_atomics 1

#define __kernel extern "C" __global__
#define __global
#define __private
#define __constant const
#define __local __shared__
#define restrict __restrict__
#ifdef __CUDACC_RTC__
#define CK_DEVICE  // NVRTC is told that everything is device code
#else
#define CK_DEVICE __device__
#endif

#undef CHAR_MIN
#undef CHAR_MAX
#undef MAXFLOAT
#define CHAR_MIN SCHAR_MIN
#define CHAR_MAX SCHAR_MAX
#define MAXFLOAT FLT_MAX
#define M_E_F ((float)M_E)
#define M_LOG2E_F ((float)M_LOG2E)
#define M_LOG10E_F ((float)M_LOG10E)
#define M_LN2_F ((float)M_LN2)
#define M_LN10_F ((float)M_LN10)
#define M_PI_F ((float)M_PI)
#define M_PI_2_F ((float)M_PI_2)
#define M_PI_4_F ((float)M_PI_4)
#define M_1_PI_F ((float)M_1_PI)
#define M_2_PI_F ((float)M_2_PI)
#define M_2_SQRTPI_F ((float)M_2_SQRTPI)
#define M_SQRT2_F ((float)M_SQRT2)
#define M_SQRT1_2_F ((float)M_SQRT1_2)

#define CK_FN __device__ inline
#define CK_ANY template <class T> CK_FN
#define CK_ANY2 template <class T, class U> CK_FN
#define CK_ANY3 template <class T, class U, class V> CK_FN

namespace opencl {

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef long ptrdiff_t;
typedef uint cl_mem_fence_flags;

// A macro can paste a vector type's name together. It must not find CUDA's, whose layout differs.
#define CK_HIDE(T) struct T##2; struct T##3; struct T##4;
CK_HIDE(char) CK_HIDE(uchar) CK_HIDE(short) CK_HIDE(ushort) CK_HIDE(int) CK_HIDE(uint)
CK_HIDE(long) CK_HIDE(ulong) CK_HIDE(float) CK_HIDE(double)

template <int Bytes> struct ck_unsigned_of;
template <> struct ck_unsigned_of<1> { typedef uchar type; };
template <> struct ck_unsigned_of<2> { typedef ushort type; };
template <> struct ck_unsigned_of<4> { typedef uint type; };
template <> struct ck_unsigned_of<8> { typedef ulong type; };
template <class T> using ck_unsigned = typename ck_unsigned_of<sizeof(T)>::type;
template <class T> constexpr int ck_bits = 8 * sizeof(T);
template <class T> constexpr bool ck_is_signed = T(-1) < T(1);
template <class T> constexpr bool ck_is_float = false;
template <> constexpr bool ck_is_float<float> = true;
template <> constexpr bool ck_is_float<double> = true;
template <class T> constexpr T ck_highest = T(ck_unsigned<T>(-1) >> ck_is_signed<T>);
template <class T> constexpr T ck_lowest = T(~ck_highest<T>);
template <class T, class U> struct ck_common_of { typedef decltype(T() + U()) type; };
template <class T> struct ck_common_of<T, T> { typedef T type; };
template <class T, class U, class V = U>
using ck_common = typename ck_common_of<T, typename ck_common_of<U, V>::type>::type;

// Work-items

CK_FN size_t ck_axis(dim3 sizes, uint axis, size_t otherwise)
{
    return axis == 0 ? sizes.x : axis == 1 ? sizes.y : axis == 2 ? sizes.z : otherwise;
}
CK_FN size_t get_local_id(uint axis) { return ck_axis(threadIdx, axis, 0); }
CK_FN size_t get_local_size(uint axis) { return ck_axis(blockDim, axis, 1); }
CK_FN size_t get_group_id(uint axis) { return ck_axis(blockIdx, axis, 0); }
CK_FN size_t get_num_groups(uint axis) { return ck_axis(gridDim, axis, 1); }
CK_FN size_t get_global_offset(uint) { return 0; }
CK_FN size_t get_global_size(uint axis) { return get_num_groups(axis) * get_local_size(axis); }
CK_FN size_t get_global_id(uint axis)
{
    return get_group_id(axis) * get_local_size(axis) + get_local_id(axis);
}

enum { CLK_LOCAL_MEM_FENCE = 1, CLK_GLOBAL_MEM_FENCE = 2 };
CK_FN void barrier(uint) { __syncthreads(); }
CK_FN void mem_fence(uint) { __threadfence(); }
CK_FN void read_mem_fence(uint) { __threadfence(); }
CK_FN void write_mem_fence(uint) { __threadfence(); }
CK_ANY void prefetch(const T *, size_t) {}

// Shifts. OpenCL takes the count modulo the width, and CUDA does not. `a << b` arrives as
// `a << ck_masked << b`, which in an #if still means a << b, and `a <<= b` as
// `a <<= ck_count() = b`.

enum ck_mask_next { ck_masked };
template <class T> struct ck_shifted { T value; };
struct ck_count {
    int value;
    __device__ ck_count operator=(long count) const { return {int(count)}; }
};
#define CK_SHIFT(op) \
    CK_ANY constexpr auto operator op(T a, ck_mask_next) { return ck_shifted<decltype(+a)>{+a}; } \
    CK_ANY2 constexpr T operator op(ck_shifted<T> a, U b) \
    { \
        return a.value op (b & ck_bits<T> - 1); \
    } \
    CK_ANY auto operator op##=(T &a, ck_count b) { return a = a op ck_masked op b.value; }
CK_SHIFT(<<)
CK_SHIFT(>>)

// Atomics. CUDA's atomicInc wraps at a limit, and its 64-bit functions want long long.

template <class T> struct ck_atomic_of { typedef T ordered, bits; };
template <> struct ck_atomic_of<long> {
    typedef long long ordered;
    typedef unsigned long long bits;
};
template <> struct ck_atomic_of<ulong> { typedef unsigned long long ordered, bits; };
#define CK_ATOMIC(name, function, kind, sign) \
    CK_ANY2 T name(volatile T *p, U value) \
    { \
        typedef typename ck_atomic_of<T>::kind Word; \
        return function((Word *)p, sign Word(T(value))); \
    }
#define CK_ATOMICS(prefix) \
    CK_ATOMIC(prefix##add, atomicAdd, bits, ) \
    CK_ATOMIC(prefix##sub, atomicAdd, bits, -) \
    CK_ATOMIC(prefix##xchg, atomicExch, bits, ) \
    CK_ATOMIC(prefix##and, atomicAnd, bits, ) \
    CK_ATOMIC(prefix##or, atomicOr, bits, ) \
    CK_ATOMIC(prefix##xor, atomicXor, bits, ) \
    CK_ATOMIC(prefix##min, atomicMin, ordered, ) \
    CK_ATOMIC(prefix##max, atomicMax, ordered, ) \
    CK_ANY T prefix##inc(volatile T *p) { return prefix##add(p, 1); } \
    CK_ANY T prefix##dec(volatile T *p) { return prefix##sub(p, 1); } \
    CK_ANY3 T prefix##cmpxchg(volatile T *p, U expected, V value) \
    { \
        typedef typename ck_atomic_of<T>::bits Word; \
        return atomicCAS((Word *)p, Word(T(expected)), Word(T(value))); \
    }
CK_ATOMICS(atomic_)
CK_ATOMICS(atom_)

// Conversions

enum ck_rounding { ck_default, ck_rte, ck_rtz, ck_rtp, ck_rtn };

template <class To, class From> CK_FN To ck_reinterpret(From from)
{
    static_assert(sizeof(To) == sizeof(From), "as_TYPE needs a value of the same size");
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

template <class To, class From> CK_FN To ck_saturate(From x)
{
    if constexpr (ck_is_float<From>)
        return x != x                       ? To(0)
               : x >= From(ck_highest<To>) ? ck_highest<To>
               : x <= From(ck_lowest<To>)  ? ck_lowest<To>
                                           : To(x);
    else if (ck_is_signed<From> && long(x) < 0)
        return long(x) < long(ck_lowest<To>) ? ck_lowest<To> : To(x);
    else
        return ulong(x) > ulong(ck_highest<To>) ? ck_highest<To> : To(x);
}

template <ck_rounding Mode, class T> CK_FN T ck_whole(T x)
{
    if constexpr (ck_is_float<T>)
        return Mode == ck_rte   ? ::rint(x)
               : Mode == ck_rtp ? ::ceil(x)
               : Mode == ck_rtn ? ::floor(x)
                                : x;
    else
        return x;
}

#define CK_ROUNDED(function) \
    (Mode == ck_rtz   ? function##_rz(x) \
     : Mode == ck_rtp ? function##_ru(x) \
     : Mode == ck_rtn ? function##_rd(x) \
                      : function##_rn(x))
template <class To, ck_rounding Mode, class From> CK_FN To ck_convert(From x)
{
    if constexpr (!ck_is_float<To>)
        return To(ck_whole<Mode>(x));
    else if constexpr (Mode == ck_default || (ck_is_float<From> && sizeof(From) <= sizeof(To)))
        return To(x);
    else if constexpr (ck_is_float<From>)
        return CK_ROUNDED(__double2float);
    else if constexpr (sizeof(To) == 4)
        return ck_is_signed<From> ? CK_ROUNDED(__ll2float) : CK_ROUNDED(__ull2float);
    else
        return ck_is_signed<From> ? CK_ROUNDED(__ll2double) : CK_ROUNDED(__ull2double);
}

#define CK_CONVERT(name, To, suffix, mode) \
    CK_ANY To convert_##name##suffix(T x) { return ck_convert<To, mode>(x); } \
    CK_ANY To convert_##name##_sat##suffix(T x) { return ck_saturate<To>(ck_whole<mode>(x)); }
#define CK_TYPE(name, To) \
    CK_ANY To as_##name(T x) { return ck_reinterpret<To>(x); } \
    CK_CONVERT(name, To, , ck_default) \
    CK_CONVERT(name, To, _rte, ck_rte) \
    CK_CONVERT(name, To, _rtz, ck_rtz) \
    CK_CONVERT(name, To, _rtp, ck_rtp) \
    CK_CONVERT(name, To, _rtn, ck_rtn)
CK_TYPE(char, signed char)
CK_TYPE(uchar, uchar)
CK_TYPE(short, short)
CK_TYPE(ushort, ushort)
CK_TYPE(int, int)
CK_TYPE(uint, uint)
CK_TYPE(long, long)
CK_TYPE(ulong, ulong)
CK_TYPE(float, float)
CK_TYPE(double, double)

// Integer and common functions

CK_ANY2 ck_common<T, U> min(T a, U b)
{
    typedef ck_common<T, U> C;
    if constexpr (ck_is_float<C>)
        return ::fmin(C(a), C(b));
    else
        return C(b) < C(a) ? C(b) : C(a);
}
CK_ANY2 ck_common<T, U> max(T a, U b)
{
    typedef ck_common<T, U> C;
    if constexpr (ck_is_float<C>)
        return ::fmax(C(a), C(b));
    else
        return C(a) < C(b) ? C(b) : C(a);
}
CK_ANY3 ck_common<T, U, V> clamp(T x, U low, V high) { return min(max(x, low), high); }
CK_ANY ck_unsigned<T> abs_diff(T a, T b) { return ulong(max(a, b)) - ulong(min(a, b)); }
CK_ANY ck_unsigned<T> abs(T x)
{
    static_assert(!ck_is_float<T>, "abs is for integers in OpenCL: use fabs");
    return abs_diff(x, T(0));
}
CK_ANY T add_sat(T a, T b)
{
    return b > 0 ? (a > ck_highest<T> - b ? ck_highest<T> : a + b)
                 : (a < ck_lowest<T> - b ? ck_lowest<T> : a + b);
}
CK_ANY T sub_sat(T a, T b)
{
    return b > 0 ? (a < ck_lowest<T> + b ? ck_lowest<T> : a - b)
                 : (a > ck_highest<T> + b ? ck_highest<T> : a - b);
}
CK_ANY T hadd(T a, T b) { return (a >> 1) + (b >> 1) + (a & b & 1); }
CK_ANY T rhadd(T a, T b) { return (a >> 1) + (b >> 1) + ((a | b) & 1); }
CK_ANY T clz(T x) { return __clzll(ck_unsigned<T>(x)) - (64 - ck_bits<T>); }
CK_ANY T popcount(T x) { return __popcll(ck_unsigned<T>(x)); }
CK_ANY T rotate(T x, T count)
{
    ck_unsigned<T> bits = x;
    return bits << (count & ck_bits<T> - 1) | bits >> (-uint(count) & ck_bits<T> - 1);
}
CK_ANY T mul_hi(T a, T b)
{
    if constexpr (sizeof(T) == 8)
        return ck_is_signed<T> ? __mul64hi(a, b) : __umul64hi(a, b);
    else
        return ulong(a) * ulong(b) >> ck_bits<T>;
}
CK_ANY T mad_hi(T a, T b, T c) { return mul_hi(a, b) + c; }
CK_ANY2 auto mul24(T a, U b) { return a * b; }
CK_ANY3 auto mad24(T a, U b, V c) { return a * b + c; }
CK_ANY int any(T x) { return x < 0; }  // the top bit, where CUDA's is a vote of the warp
CK_ANY int all(T x) { return x < 0; }
CK_ANY3 ck_common<T, U> select(T a, U b, V take_b) { return take_b ? b : a; }
CK_ANY T bitselect(T a, T b, T mask)
{
    typedef ck_unsigned<T> Bits;
    Bits x = ck_reinterpret<Bits>(a), y = ck_reinterpret<Bits>(b);
    return ck_reinterpret<T>(Bits(x ^ (x ^ y) & ck_reinterpret<Bits>(mask)));
}

// Floating point. What is not here, such as sqrt, sin and fma, is CUDA's of the same name.

CK_ANY3 auto mad(T a, U b, V c) { return a * b + c; }
CK_ANY3 auto mix(T a, U b, V share) { return a + (b - a) * share; }
CK_ANY2 ck_common<T, U> step(T edge, U x) { return x < edge ? 0 : 1; }
CK_ANY3 auto smoothstep(T low, U high, V x)
{
    auto t = clamp((x - low) / (high - low), 0, 1);
    return t * t * (3 - 2 * t);
}
CK_ANY T sign(T x) { return x > 0 ? 1 : x < 0 ? -1 : x == 0 ? x : 0; }
CK_ANY T degrees(T x) { return x * T(180 / M_PI); }
CK_ANY T radians(T x) { return x * T(M_PI / 180); }
CK_ANY T pown(T x, int n) { return ::pow(x, T(n)); }
CK_ANY2 T powr(T x, U y) { return x < 0 ? T(NAN) : ::pow(x, T(y)); }
CK_ANY T sincos(T x, T *cosine) { return *cosine = ::cos(x), ::sin(x); }
CK_ANY T fract(T x, T *whole)
{
    T below_one = sizeof(T) == 4 ? 0x1.fffffep-1 : 0x1.fffffffffffffp-1;
    *whole = ::floor(x);
    return x != x ? x : ::isinf(x) ? ::copysign(T(0), x) : ::fmin(x - *whole, below_one);
}
#define CK_FAST(name, parameters, value) \
    CK_FN float native_##name parameters { return value; } \
    CK_FN float half_##name parameters { return value; }
CK_FAST(divide, (float x, float y), x / y)
CK_FAST(recip, (float x), 1 / x)
CK_FAST(sqrt, (float x), sqrtf(x))
CK_FAST(rsqrt, (float x), rsqrtf(x))
CK_FAST(sin, (float x), sinf(x))
CK_FAST(cos, (float x), cosf(x))
CK_FAST(tan, (float x), tanf(x))
CK_FAST(exp, (float x), __expf(x))
CK_FAST(exp2, (float x), exp2f(x))
CK_FAST(exp10, (float x), __exp10f(x))
CK_FAST(log, (float x), logf(x))
CK_FAST(log2, (float x), log2f(x))
CK_FAST(log10, (float x), log10f(x))
CK_FAST(powr, (float x, float y), powr(x, y))

}  // namespace opencl
