import logging
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

from crosskern.data.saving import save_arrays
from crosskern.errors import BadInput

rng = np.random.default_rng(0)
GREY = rng.integers(0, 256, (9, 14), dtype="u1")
COLOUR = rng.integers(0, 256, (9, 14, 3), dtype="u1")
DEEP = rng.integers(0, 65536, (9, 14, 3), dtype="u2")


@pytest.fixture(autouse=True)
def notes(caplog, monkeypatch):
    monkeypatch.setattr("crosskern.data.images.STRIP", 40)
    caplog.set_level(logging.INFO, "crosskern")


@pytest.mark.parametrize(
    ("mode", "name"),
    [
        *((mode, "a.png") for mode in ("L", "LA", "RGB", "RGBA", "P")),
        *((mode, "a.tif") for mode in ("I", "F", "CMYK")),
        *(("RGB", name) for name in ("A.BMP", "a.ppm", "a.gif", "a.tga")),
    ],
)
def test_grey_saved_in_any_mode_is_the_same_grey(read_as, tmp_path, caplog, mode, name):
    Image.fromarray(GREY).convert(mode).save(tmp_path / name)
    assert np.array_equal(read_as("u8[h, w]", tmp_path / name), GREY)
    assert not caplog.text


def test_a_palette_gives_its_colours_not_its_indices(read_as, tmp_path):
    image = Image.fromarray(255 - GREY).convert("P")
    image.putpalette([255 - index for index in range(256) for _ in range(3)])
    image.save(tmp_path / "no-extension", "PNG")
    assert np.array_equal(read_as("f32[h, w]", tmp_path / "no-extension"), GREY)


def test_colour_becomes_grey_with_a_note(read_as, tmp_path, caplog):
    Image.fromarray(COLOUR).save(tmp_path / "a.png")
    expected = Image.fromarray(COLOUR).convert("L")
    assert np.array_equal(read_as("u8[h, w]", tmp_path / "a.png"), expected)
    assert "converted to grey" in caplog.text


def test_the_buffer_decides_the_channels(read_as, tmp_path, caplog):
    Image.fromarray(COLOUR).save(colour := tmp_path / "colour.png")
    Image.fromarray(GREY).save(grey := tmp_path / "grey.png")
    Image.fromarray(np.dstack([COLOUR, GREY])).save(glass := tmp_path / "glass.png")
    assert np.array_equal(read_as("u8[h, w, c]", colour), COLOUR)
    assert np.array_equal(read_as("u8[3, h, w]", colour), COLOUR.transpose(2, 0, 1))
    assert np.array_equal(read_as("u8[h, w, 3]", grey), np.dstack([GREY] * 3))
    assert (read_as("u8[h, w, 4]", colour)[..., 3] == 255).all()
    assert np.array_equal(read_as("u8[h, w, 4]", glass)[..., 3], GREY)
    assert not caplog.text
    assert np.array_equal(read_as("u8[h, w, 3]", glass), COLOUR)
    assert "transparent" in caplog.text


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
@pytest.mark.parametrize(("tag", "turns"), [(3, 2), (6, -1), (8, 1)])
def test_an_orientation_tag_is_obeyed(read_as, tmp_path, name, tag, turns):
    exif = Image.Exif()
    exif[0x0112] = tag
    Image.fromarray(GREY).save(tmp_path / name, exif=exif)
    Image.fromarray(GREY).save(tmp_path / f"plain-{name}")
    upright = np.rot90(Image.open(tmp_path / f"plain-{name}"), turns)
    assert np.array_equal(read_as("u8[h, w]", tmp_path / name, h=len(upright)), upright)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("pixels", [DEEP, DEEP[..., 0]], ids=["colour", "grey"])
def test_sixteen_bits_arrive_whole_or_are_refused(read_as, tmp_path, name, pixels):
    cv2.imwrite(tmp_path / name, pixels[..., ::-1] if pixels.ndim == 3 else pixels)
    shape = "[h, w, 3]" if pixels.ndim == 3 else "[h, w]"
    assert np.array_equal(read_as(f"u16{shape}", tmp_path / name), pixels)
    with pytest.raises(BadInput, match="does not fit in u8"):
        read_as(f"u8{shape}", tmp_path / name)


def test_a_ten_bit_pgm_keeps_its_values(read_as, tmp_path):
    values = np.arange(1024, dtype=">u2").reshape(32, 32)
    (tmp_path / "a.pgm").write_bytes(b"P5 32 32 1023\n" + values.tobytes())
    assert np.array_equal(read_as("u16[h, w]", tmp_path / "a.pgm"), values)
    (tmp_path / "a.ppm").write_bytes(b"P6 32 8 1023\n" + values.tobytes())
    with pytest.raises(BadInput, match="would cut to 8"):
        read_as("u16[h, w, 3]", tmp_path / "a.ppm")


def test_what_is_not_one_whole_picture_is_refused(read_as, tmp_path):
    frames = [Image.fromarray(GREY), Image.fromarray(255 - GREY)]
    frames[0].save(tmp_path / "film.gif", save_all=True, append_images=frames[1:])
    frames[0].save(tmp_path / "whole.png")
    whole = (tmp_path / "whole.png").read_bytes()
    (tmp_path / "cut.png").write_bytes(whole[:-60])
    (tmp_path / "text.jpg").write_text("<html>404</html>")
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + whole[24:29]
    vast = whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:]
    (tmp_path / "vast.png").write_bytes(vast)
    causes = {"film.gif": "frames", "cut.png": "cut short", "text.jpg": "not an image"}
    for name, cause in (causes | {"vast.png": "limit of 178,956,970 pixels"}).items():
        with pytest.raises(BadInput, match=f"{name}: .*{cause}"):
            read_as("u8[h, w]", tmp_path / name)
    with pytest.raises(BadInput, match="an image does not fit"):
        read_as("u8[n]", tmp_path / "whole.png")


@pytest.mark.parametrize("pixels", [GREY, GREY[:1, :1], COLOUR, DEEP, np.dstack([COLOUR, GREY])])
def test_saved_pictures_hold_the_exact_values(program_of, tmp_path, monkeypatch, pixels):
    monkeypatch.setattr("crosskern.data.saving._STRIP", 50)
    kind = f"u{8 * pixels.itemsize}[{', '.join('hwc'[: pixels.ndim])}]"
    manifest = program_of(f'[inputs]\nsrc = "{kind}"\n[outputs]\ndst = "{kind}"\n').manifest
    array, picture = save_arrays(manifest, {"dst": pixels}, tmp_path / "out")
    assert np.array_equal(np.load(array), pixels)
    read = cv2.imread(picture, cv2.IMREAD_UNCHANGED)
    if pixels.ndim == 3:
        read[..., :3] = read[..., 2::-1].copy()
    assert np.array_equal(read, pixels)


def test_floats_are_drawn_to_scale_and_lists_are_not_drawn(program_of, tmp_path):
    manifest = program_of("""
        [inputs]
        src = "u8[h, w]"
        [outputs]
        heat = "f32[h, w]"
        points = "u16[h, 2]"
    """).manifest
    heat = np.array([[-2, 0, 2, np.nan, np.inf]], "f4")
    saved = save_arrays(manifest, {"heat": heat, "points": DEEP[0, :, :2]}, tmp_path)
    assert [path.name for path in saved] == ["heat.npy", "heat.png", "points.npy"]
    assert np.asarray(Image.open(saved[1])).tolist() == [[0, 128, 255, 0, 255]]
