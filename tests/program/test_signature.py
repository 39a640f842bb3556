import random

from crosskern.program.signature import kernel_signatures

PARAMETERS = {
    "__global const float4 *restrict {}": ("global", "f32", True),
    "global unsigned char* const {}": ("global", "u8", False),
    "__constant short {}[]": ("constant", "i16", True),
    "volatile __local uint *{}": ("local", "u32", False),
    "const long long * __restrict__ {}": ("global", "i64", True),
    "unsigned {}": ("value", "u32", False),
    "__read_only image2d_t {}": ("image", None, True),
    "my_type {}": ("value", None, False),
}
HEADS = [
    "__kernel void",
    "kernel __attribute__((vec_type_hint(float4))) void",
    'extern "C" __global__ void __launch_bounds__(256, 2)',
]
GAPS = [" ", "\n", " /* , __kernel void no(int x) { */ ", " // ), kernel\n"]


def test_random_kernels_are_read_back():
    rng = random.Random(4)
    for _ in range(300):
        kinds = rng.choices(list(PARAMETERS), k=rng.randint(0, 6))
        listed = ",".join(rng.choice(GAPS) + kind.format(f"p{i}") for i, kind in enumerate(kinds))
        before = "#define X(a) \\\n  __kernel void a() {}\nint f(int kernel) { return kernel; }\n"
        found = kernel_signatures(
            f"{before}{rng.choice(HEADS)} work({listed}){rng.choice(GAPS)}{{}}"
        )
        assert list(found) == ["work"]
        assert found["work"].line == 4
        assert [
            (p.name, p.space, p.element and p.element.name, p.read_only)
            for p in found["work"].parameters
        ] == [(f"p{i}", *PARAMETERS[kind]) for i, kind in enumerate(kinds)]


def test_what_the_preprocessor_decides_is_not_guessed():
    for parameters in ("int a,\n#if B\nint b,\n#endif\nint c", "IMAGE(src), int n", "ARGS, int n"):
        assert kernel_signatures(f"__kernel void k({parameters}) {{}}")["k"].parameters is None
