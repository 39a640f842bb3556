import json
import subprocess

import numpy as np
import pytest
from PIL import Image

from crosskern.data.jobs import make_job
from crosskern.program.job import Device, Event, Result, Timing
from crosskern.report.figures import WORST
from crosskern.report.page import write_report
from crosskern.validate.compare import compare_outputs

MARKUP = "<script>document.title='broken'</script><h3>\"&\x1b[2J"
EVENTS = (
    Event("src", "upload", 0, 2_000, 9_000, 400_000),
    Event("blur", "kernel", 5_000, 30_000, 410_000, 1_900_000),
    Event("dst", "download", 8_000, 0, 1_950_000, 2_300_000),
)
rng = np.random.default_rng(0)


@pytest.fixture
def report(program_of, tmp_path):
    def write(kind, src, actual, expected, name="Mali-T760", events=EVENTS, keys=""):
        program = program_of(f"""
            description = {json.dumps(name)}
            [inputs]
            src = "{kind}"
            [outputs]
            dst = {{ type = "{kind}"{keys} }}
        """)
        device = Device("opencl", name, name, True, 4, 1 << 30, 1 << 28)
        result = Result({"dst": actual}, Timing(0.012, 0.003, events), device, emulated=True)
        verdict = None
        if expected is not None:
            verdict = compare_outputs(program.manifest, result.outputs, {"dst": expected})
        job = make_job(program.manifest, {"src": src})
        return write_report(tmp_path, program, job, result, verdict, board="rk3288", notes=[name])

    return write


def browse(page, *options):
    quiet = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    profile = f"--user-data-dir={page.parent / 'profile'}"
    command = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", profile, *quiet]
    return subprocess.run(
        [*command, *options, page.as_uri()], capture_output=True, text=True, check=True
    ).stdout


@pytest.mark.slow
def test_a_browser_shows_one_wrong_pixel_of_4k_and_keeps_text_as_text(report, tmp_path):
    expected = np.repeat(rng.integers(0, 256, (2160, 3840, 1), "u1"), 3, axis=2)
    actual = expected.copy()
    actual[1001, 3003, 1] ^= 0x80
    events = (*EVENTS, Event(MARKUP, MARKUP, 0, 0, 0, 1))
    page = report("u8[h, w, 3]", expected, actual, expected, MARKUP, events)
    shot = tmp_path / "shot.png"
    dom = browse(page, "--dump-dom", f"--screenshot={shot}", "--window-size=1280,1600")
    assert "<title>sample on rk3288 (emulated)</title>" in dom
    assert "<script" not in dom and "<h3" not in dom and "\x1b" not in dom
    assert dom.count("&lt;script&gt;") >= 5
    assert "1 of 24,883,200 values differ, by up to 128 at [1001, 3003, 1]" in dom
    for label in ("input", "expected", "actual", "difference"):
        assert f'<img alt="{label}" src="data:image/png' in dom
    rows, columns = np.nonzero((np.asarray(Image.open(shot))[..., :3] == WORST).all(axis=2))
    assert len(rows) >= 4 and np.ptp(rows) < 12 and np.ptp(columns) < 12


def test_the_report_of_4k_noise_is_small_and_needs_nothing_else(report):
    src, actual, expected = rng.integers(0, 256, (3, 2160, 3840, 1), "u1")
    page = report("u8[h, w, 1]", src, actual, expected)
    assert page.stat().st_size < 10_000_000
    assert "http://" not in page.read_text() and "https://" not in page.read_text()


def test_one_dimension_is_plotted_with_its_wrong_value(report):
    expected = np.sin(np.arange(100_000) / 5000).astype("f4")
    actual = expected.copy()
    actual[[50_000, 75_000]] = np.nan, 9
    text = report("f32[n]", expected, actual, expected).read_text()
    assert '<path class="difference" d="M400.0 160v-160.0M600.0 160v-160.0"/>' in text
    assert all(f'<path class="{name}" d="M' in text for name in ("input", "expected", "actual"))


@pytest.mark.parametrize("shape", [(1,), (9,), (1, 1), (300, 2), (5, 5), (6, 7, 2), (3, 4, 5, 6)])
@pytest.mark.parametrize("element", ["f16", "f64", "u8", "i64"])
def test_any_shape_and_any_values_make_a_page(report, shape, element):
    kind = f"{element}[{', '.join('abcd'[: len(shape)])}]"
    expected = rng.integers(0, 99, shape).astype(f"{element[0]}{int(element[1:]) // 8}")
    limits = np.finfo(expected.dtype) if element[0] == "f" else np.iinfo(expected.dtype)
    wild = [limits.min, limits.max, *([np.nan, np.inf] if element[0] == "f" else [])]
    actual = rng.choice(np.array(wild, expected.dtype), shape)
    actual.flat[0] = wild[-1]
    with np.errstate(all="raise", under="ignore"):
        for keys in ("", ", unordered = true"):
            assert "wrong result" in report(kind, expected, actual, expected, keys=keys).read_text()
        assert "passed" in report(kind, expected, actual, actual).read_text()
        assert "Comparison" not in report(kind, expected, actual, None).read_text()


def test_the_trace_has_every_stage_in_microseconds(report, tmp_path):
    data = np.zeros(3, "u1")
    assert "1.49 ms" in report("u8[n]", data, data, data).read_text()
    entries = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    work = [(e["name"], e["ts"], e["dur"]) for e in entries if e["ph"] == "X"]
    assert work == [("src", 9, 391), ("blur", 410, 1490), ("dst", 1950, 350)]
    waits = [(e["name"], e["ph"], e["ts"]) for e in entries if e.get("id2") == {"local": "0x1"}]
    assert waits == [
        ("queued", "b", 5), ("queued", "e", 30), ("submitted", "b", 30), ("submitted", "e", 410)
    ]  # fmt: skip
    assert "not timed" in report("u8[n]", data, data, data, events=()).read_text()
    assert not (tmp_path / "trace.json").exists()
