import pickle
import tracemalloc

import numpy as np
import pytest

from crosskern.data.arrays import chunks, exact
from crosskern.data.jobs import jobs_from_files, make_job
from crosskern.errors import BadInput
from crosskern.program.element import ELEMENTS
from crosskern.program.manifest import Buffer

PIXELS = np.arange(35, dtype="u1").reshape(5, 7)
IMAGE = '[inputs]\nsrc = "u8[height, width]"\n'


def test_an_array_that_is_right_is_not_copied(read_as):
    assert np.shares_memory(read_as("u8[h, w]", PIXELS), PIXELS)


@pytest.mark.parametrize("dtype", ["u1", ">u2", "<i8", ">f4", "f8", "f2"])
@pytest.mark.parametrize("order", "CF")
def test_npy_in_any_type_order_and_byte_order(read_as, tmp_path, dtype, order):
    with (tmp_path / "A.NPY").open("wb") as file:
        np.save(file, np.array(PIXELS, dtype, order=order))
    got = read_as("u8[h, w]", tmp_path / "A.NPY")
    assert got.dtype == "u1" and got.flags.c_contiguous and np.array_equal(got, PIXELS)


def test_integers_convert_exactly_or_not_at_all():
    edges = [sign * 2**bits + step for bits in (0, 7, 8, 15, 16, 31, 32, 53, 63, 64)
             for sign in (1, -1) for step in (-1, 0)]  # fmt: skip
    for element in (each for each in ELEMENTS.values() if not each.is_float):
        buffer, limits = Buffer("x", "input", element, ("n",), ""), np.iinfo(element.dtype)
        sources = [np.array([v], t) for v in edges for t in ("i8", "u8", "i1")
                   if np.iinfo(t).min <= v <= np.iinfo(t).max]  # fmt: skip
        for given in sources + [np.array([v], t) for v in edges for t in ("f4", "f8")]:
            if limits.min <= int(given[0]) <= limits.max:
                assert int(exact(given, buffer)[0]) == int(given[0])
            else:
                with pytest.raises(BadInput, match="does not fit"):
                    exact(given, buffer)


@pytest.mark.parametrize(
    ("kind", "given", "message"),
    [
        ("u8[n]", np.array([1, 2.5]), r"2.5 at \[1\], which is not a whole number"),
        ("i32[n]", np.array([np.nan]), "nan"),
        ("u8[n]", [1, 256], r"256 at \[1\]"),
        ("f32[n]", [1e39], "does not fit in f32"),
        ("f16[n]", np.array([70000]), "does not fit in f16"),
        ("f32[n]", np.array([1j]), "complex"),
        ("f32[n]", ["1"], "not real numbers"),
        ("f32[n]", [[1], [1, 2]], "not a rectangular"),
        ("f32[n]", np.ma.array([1.0, 2], mask=[0, 1]), "masked"),
        ("f32[n]", np.zeros(0), "cannot be empty"),
        ("f32[n]", PIXELS, r"shape \[5, 7\]"),
    ],
)
def test_values_are_never_bent(read_as, kind, given, message):
    with pytest.raises(BadInput, match=message):
        read_as(kind, given)


def test_rounding_to_a_float_is_allowed_and_lists_keep_long_integers(read_as):
    got = read_as("f32[n]", [0.1, np.inf, np.nan])
    np.testing.assert_array_equal(got, np.array([0.1, np.inf, np.nan], "f4"))
    assert read_as("i64[n]", [1.0, 2**60 + 1]).tolist() == [1, 2**60 + 1]


def test_chunks_cover_any_layout_in_order():
    rng = np.random.default_rng(0)
    for _ in range(100):
        shape = rng.integers(1, 9, rng.integers(1, 4))
        array = rng.integers(0, 99, shape).transpose(rng.permutation(len(shape)))[::-1]
        for start, piece in (pieces := list(chunks(array, 6))):
            assert len(piece) <= 6 and np.array_equal(piece, array.ravel()[start:][: len(piece)])
        assert sum(len(piece) for _, piece in pieces) == array.size


def test_conversion_needs_no_whole_temporaries(read_as):
    given = np.ones((2000, 2000)).T
    tracemalloc.start()
    read_as("u8[h, w]", given)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < given.size + (4 << 20)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("a pickle was loaded",)


def test_pickles_are_never_loaded(read_as, tmp_path):
    np.save(tmp_path / "objects.npy", np.array([Trap()]))
    for name in ("plain.npy", "plain.pkl"):
        (tmp_path / name).write_bytes(pickle.dumps(Trap()))
    for name in ("objects.npy", "plain.npy", "plain.pkl"):
        with pytest.raises(BadInput, match=f"(?s){name}.*pickle"):
            read_as("u8[n]", tmp_path / name)


def test_damaged_npy_files_are_named(read_as, tmp_path):
    np.save(path := tmp_path / "a.npy", PIXELS)
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for length in (0, 3, 9, 60, len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(BadInput, match=r"a\.npy"):
            read_as("u8[h, w]", path)
    for _ in range(60):
        spoilt = bytearray(whole)
        spoilt[rng.integers(6, 70)] = rng.integers(32, 127)
        path.write_bytes(spoilt)
        try:
            assert read_as("u8[h, w]", path).ndim == 2
        except BadInput as error:
            assert "a.npy" in str(error) or "shape" in str(error)


def test_sizes_are_refused_from_the_header(program_of, tmp_path):
    manifest = program_of(IMAGE).manifest
    np.lib.format.open_memmap(tmp_path / "huge.npy", "w+", "u1", (50_000, 50_000))
    np.lib.format.open_memmap(tmp_path / "big.npy", "w+", "u1", (30_000, 30_000))

    def admit(values):
        raise BadInput(f"no room for {values['height']} rows")

    tracemalloc.start()
    with pytest.raises(BadInput, match="more values than an int"):
        make_job(manifest, {"src": tmp_path / "huge.npy"})
    with pytest.raises(BadInput, match="no room for 30000 rows"):
        make_job(manifest, {"src": tmp_path / "big.npy"}, admit)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 << 20


def test_constants_come_from_the_manifest_a_file_or_the_caller(program_of):
    program = program_of("""
        [constants]
        taps = { type = "f32[n]", value = [0.25, 0.5, 0.25] }
        table = { type = "u8[h, w]", value = "table.npy" }
    """)
    np.save(program.folder / "table.npy", PIXELS.astype("i4"))
    job = make_job(program.manifest, {})
    assert job.values == {"n": 3, "h": 5, "w": 7} and not job.overridden
    assert np.array_equal(job.arrays["table"], PIXELS)
    job = make_job(program.manifest, {"taps": [1]})
    assert job.values["n"] == 1 and job.overridden == {"taps"}


NV12 = '[inputs]\nframe = "u8[height * 3 // 2, pitch]"\n'


def test_raw_frames_take_their_dimensions_from_settings_or_their_length(program_of, tmp_path):
    manifest = program_of(NV12).manifest
    (path := tmp_path / "FRAME.NV12").write_bytes(bytes(range(96)))
    for settings in ({"height": "8", "pitch": "8"}, {"pitch": 8}, {"height": 8}):
        (job,) = jobs_from_files(manifest, {"frame": str(path)}, settings)
        assert job.values == {"height": 8, "pitch": 8}
        assert np.array_equal(job.arrays["frame"], np.arange(96).reshape(12, 8))


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("a.raw", {}, "--set height=N --set pitch=N"),
        ("a.raw", {"height": 8, "pitch": 9}, "has 96 bytes.*needs 108 with height = 8, pitch = 9"),
        ("a.raw", {"height": 8, "pitch": 4}, "2 frames"),
        ("a.raw", {"pitch": 7}, "fits no height"),
        ("a.mp4", {"pitch": 8}, "no kind that crosskern knows"),
    ],
)
def test_a_raw_file_that_does_not_fit_says_why(program_of, tmp_path, name, settings, message):
    (tmp_path / name).write_bytes(bytes(96))
    with pytest.raises(BadInput, match=message):
        make_job(program_of(NV12).manifest, {"frame": tmp_path / name, **settings})


def test_raw_files_share_a_deduced_dimension(program_of, tmp_path):
    manifest = program_of('[inputs]\nm = "f32[n, k]"\nv = "f32[k]"\n').manifest
    np.arange(6, dtype="<f4").tofile(tmp_path / "m.bin")
    np.arange(3, dtype="<f4").tofile(tmp_path / "v.f32")
    job = make_job(manifest, {"m": tmp_path / "m.bin", "v": tmp_path / "v.f32"})
    assert job.arrays["m"].tolist() == [[0, 1, 2], [3, 4, 5]]


def test_a_glob_is_a_sequence_in_natural_order_that_stops_at_another_size(program_of, tmp_path):
    manifest = program_of(IMAGE + 'mask = "u8[k]"\n').manifest
    for number, suffix in ((10, "npy"), (2, "NPY"), (1, "npy"), (11, "npy")):
        with (tmp_path / f"f{number}.{suffix}").open("wb") as file:
            np.save(file, np.full((2, 3 + (number == 11)), number))
    np.save(tmp_path / "mask[1].npy", [1])
    inputs = {"src": f"{tmp_path}/f*.npy", "mask": f"{tmp_path}/mask[1].npy"}
    frames = jobs_from_files(manifest, inputs, {})
    assert frames.is_sequence and len(frames) == 4 and frames.names == ["f1", "f2", "f10", "f11"]
    seen = []
    with pytest.raises(BadInput, match=r"f11.npy: frame 4 has another size, width = 4"):
        for job in frames:
            seen.append(job.arrays["src"][0, 0])
    assert seen == [1, 2, 10]


@pytest.mark.parametrize(
    ("inputs", "settings", "message"),
    [
        ({"scr": "a.npy"}, {}, "did you mean 'src'"),
        ({"src": "photo.npy"}, {}, "did you mean 'Photo.npy'"),
        ({"src": "Photo.npy/x"}, {}, "there is no file"),
        ({"src": "."}, {}, "is a folder"),
        ({"src": "*.png"}, {}, "no file matches"),
        ({"width": "3"}, {}, "--set width="),
        ({}, {"src": "Photo.npy"}, "--input src="),
        ({}, {}, "'src' is missing"),
        ({"src": "Photo.npy"}, {"width": 9}, "width = 9"),
    ],
)
def test_slips_on_the_command_line(program_of, tmp_path, monkeypatch, inputs, settings, message):
    monkeypatch.chdir(tmp_path)
    np.save("Photo.npy", PIXELS)
    with pytest.raises(BadInput, match=message):
        list(jobs_from_files(program_of(IMAGE).manifest, inputs, settings))


def test_one_raw_file_serves_every_frame_with_its_deduced_dimension(program_of, tmp_path):
    manifest = program_of(NV12 + 'gains = "u8[2]"\n').manifest
    for name, length in (("frame.raw", 96), ("1.bin", 2), ("2.bin", 2)):
        (tmp_path / name).write_bytes(bytes(length))
    inputs = {"frame": tmp_path / "frame.raw", "gains": tmp_path / "?.bin"}
    frames = jobs_from_files(manifest, inputs, {"pitch": 8})
    assert [job.values["height"] for job in frames] == [8, 8]
