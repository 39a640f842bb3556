"""The bundled programs, and write-once kernels, on every device that this machine has."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

import crosskern

ON_GPU = [pytest.param(api, marks=pytest.mark.gpu) for api in ("cuda", "opencl")]


@pytest.fixture(scope="module")
def connection(tmp_path_factory):
    """Opens each kind once: PoCL with the steps for a CPU or for a GPU, or an NVIDIA API."""
    root = tmp_path_factory.mktemp("project")
    shutil.copytree(Path(__file__).parent / "write_once", root / "kernels" / "write_once")
    (root / "boards").mkdir()
    profiles = {
        "cpu-steps": 'extends = "local"',
        "gpu-steps": 'extends = "local"\n[opencl]\ndevice = "gpu"',
        "nvidia": 'extends = "x86-nvidia"',
    }
    for name, text in profiles.items():
        deploy = f'[deploy]\nfolder = "{root / "deployed"}"'
        (root / "boards" / f"{name}.toml").write_text(f"{text}\n{deploy}\n")
    opened = {}

    def connect(kind):
        if kind not in opened:
            choice = (
                {"board": kind, "device": "0"}
                if kind in profiles
                else {"board": "nvidia", "api": kind}
            )
            opened[kind] = crosskern.connect(**choice, at="local", project=root, timing=False)
        return opened[kind]

    yield connect
    for each in opened.values():
        each.close()


@pytest.fixture(params=["cpu-steps", "gpu-steps", *ON_GPU])
def equalize(request, connection):
    return lambda src, **more: connection(request.param).run("equalize", src=src, **more)["dst"]


@pytest.fixture(params=["gpu-steps", *ON_GPU])
def kept(request, connection):
    def run(frames, error):
        frames = np.asarray(frames, np.float32)
        result = connection(request.param).run("keyframes", frames=frames, error=error)
        return np.flatnonzero(result["keep"]).tolist()

    return run


def small_images(count):
    """About one in twenty of these comes out differently in exact arithmetic."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        low, high = sorted(rng.integers(0, 256, 2))
        yield rng.integers(low, high + 1, rng.integers(1, 50, 2), dtype=np.uint8)


def test_the_equalize_reference_is_opencv(reference):
    equalize = reference("equalize")["reference"]
    for image in small_images(2000):
        assert np.array_equal(equalize(image, 0)["dst"], cv2.equalizeHist(image))


def test_equalize_is_opencv(equalize):
    for image in small_images(300):
        assert np.array_equal(equalize(image), cv2.equalizeHist(image))


@pytest.mark.parametrize("shape", [(1, 1), (1, 16385), (513, 513), (1081, 1921), (1500, 1501)])
def test_equalize_takes_any_size(equalize, shape):
    noise = np.random.default_rng(1).integers(0, 256, shape, dtype=np.uint8)
    for image in (noise, np.sort(noise // 50, axis=1), np.full(shape, 255, np.uint8)):
        assert np.array_equal(equalize(image), cv2.equalizeHist(image))


def test_equalize_counts_past_what_a_float_or_an_int_holds(equalize):
    image = np.resize(np.random.default_rng(2).integers(0, 256, 9973, dtype=np.uint8), (4099, 4201))
    assert np.array_equal(equalize(image), cv2.equalizeHist(image))
    cdf = np.bincount(image.ravel()).cumsum()
    plain = (cdf * 255 // image.size).astype(np.uint8)
    assert np.array_equal(equalize(image, plain_cdf=1), plain[image])


def test_keyframes_passes_its_own_check(kept, reference):
    keyframes, rng = reference("keyframes"), np.random.default_rng(3)
    cases = [case for case in keyframes["cases"](rng) if not case.get("large")]
    for dims in (1, 2, 5, 60, 64, 67, 200):
        walk = rng.standard_normal((700, dims), np.float32).cumsum(axis=0)
        cases += [{"frames": walk, "error": 0.3}, {"frames": walk + 3e6, "error": 0.1}]
    for case in cases:
        keep = np.zeros(len(case["frames"]), np.uint8)
        keep[kept(**case)] = 1
        keyframes["check"]({"keep": keep}, **case)


def test_keyframes_follows_the_plain_rule_at_any_scale(kept, douglas_peucker):
    walk = np.random.default_rng(4).standard_normal((400, 7), np.float32).cumsum(axis=0)
    right = douglas_peucker(walk, 0.3)
    assert 10 < len(right) < 400
    for scale in (1, 2.0**-100, 2.0**-30, 2.0**30, 2.0**115):
        assert kept(walk * scale, 0.3) == right


@pytest.mark.parametrize(
    ("frames", "error", "right"),
    [
        ([[5]], 0.1, [0]),
        ([[5], [5]], 0.1, [0, 1]),
        (np.outer(np.arange(999), [3, 7, -11]) + 1e6, 0, [0, 998]),
        ([[0, 0], [1, 4], [2, 4], [3, 4], [8, 0]], 0.49, [0, 1, 4]),  # the first of the farthest
        ([[0, 0], [4, 4], [8, 0]], 0.5, [0, 2]),  # equal to the limit does not exceed it
        ([[0, 0], [90, 0.5], [8, 0]], 0.1, [0, 2]),  # the line goes on past its ends
        ([[1, 0], [1, 0], [1, 1e-30], [1, 0]], 1e9, [0, 2, 3]),
        ([[0, 0], [np.nan, 9], [2, np.inf], [4, 4], [8, 0]], 0.1, [0, 3, 4]),
    ],
)
def test_keyframes_at_the_edges_of_the_rule(kept, frames, error, right):
    assert kept(frames, error) == right


def test_keyframes_splits_as_deep_as_there_are_frames(kept, reference):
    assert kept(reference("keyframes")["zigzag"](600), 0.05) == list(range(600))


@pytest.mark.gpu
def test_one_kernel_gives_the_same_through_both_apis(connection):
    rng, n = np.random.default_rng(5), 4000
    bits = (0, 5, 6, 7, 8, 15, 16, 31, 32, 62)
    edges = [sign * (1 << bit) + near for bit in bits for sign in (1, -1) for near in (-1, 0, 1)]
    whole = rng.integers(-(2**63), 2**63, (n, 3)) >> rng.integers(0, 64, (n, 3))
    whole = np.where(rng.random((n, 3)) < 0.5, whole, rng.choice([*edges, -(2**63)], (n, 3)))
    # No NaN: NVIDIA's OpenCL saturates it to a long other than the 0 that is specified.
    wild = rng.choice([np.inf, -np.inf, 0.5, 1.5, -0.5, 254.5, 255.5, -0.0, *edges], n)
    wild[::2] = rng.standard_normal(n // 2) * 10.0 ** rng.integers(0, 20, n // 2)
    real = np.stack([wild, rng.uniform(-3, 3, n)], axis=1).astype(np.float32)
    cuda, opencl = (
        connection(api).run("write_once", whole=whole, real=real) for api in ("cuda", "opencl")
    )
    for name in ("exact", "words", "longs"):
        np.testing.assert_array_equal(cuda[name], opencl[name], name)
    np.testing.assert_allclose(cuda["close"], opencl["close"], rtol=1e-4, atol=1e-5)
