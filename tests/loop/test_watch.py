import json
import os
import queue
import signal
import subprocess
import threading
from contextlib import contextmanager

import numpy as np
import pytest

from tests.support.programs import SCALE, add, edit, servers
from tests.support.ssh import proxy, wait_until

pytestmark = pytest.mark.slow

KERNEL = "kernels/scale/kernel.cl"
REFERENCE = "kernels/scale/reference.py"
NEVER = "while (g < 0 &&"
ALWAYS = "while (g > 0 &&"


@contextmanager
def watching(project, *words, board="local"):
    """Yields a function that waits for the next record. Ctrl-C must end the command cleanly."""
    lines = queue.SimpleQueue()
    errors = project.home / "stderr"
    with errors.open("w") as stderr:
        process = project.start(
            "watch", "--board", board, "--json", *words, stderr=stderr, stdin=subprocess.DEVNULL
        )

    def listen():
        for line in process.stdout:
            lines.put(line)
        lines.put("")

    def next_record():
        line = lines.get(timeout=120)
        assert line, errors.read_text()
        return json.loads(line)

    threading.Thread(target=listen, daemon=True).start()
    with process:
        try:
            yield next_record
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
    assert "Traceback" not in errors.read_text()


def save_by_rename(project, name, old, new):
    """As vim does: the file is away for a moment, and comes back as another."""
    path = project.root / name
    text = path.read_text()
    assert old in text
    path.rename(f"{path}~")
    project.write(f"{name}.new", text.replace(old, new)).rename(path)
    os.remove(f"{path}~")


def test_every_save_gets_a_verdict_from_the_same_host_program(project):
    add(project, "scale", SCALE)
    with watching(project) as record:
        assert record()["ok"]
        [server] = servers(project.home)
        built = (project.root / "build/local/scale/scale").stat()

        edit(project, KERNEL, "* g;", "* g + oops;")
        broken = record()
        assert (broken["exit_code"], "kernel.cl:6" in broken["error"]) == (3, True)

        save_by_rename(project, KERNEL, "oops", "1")
        assert record()["exit_code"] == 1

        edit(project, REFERENCE, "float(gain)", "float(gain) + 1")
        assert record()["ok"]

        save_by_rename(project, KERNEL, "x < w &&", "x < w - 1 &&")
        assert record()["exit_code"] == 1, "the last kernel's output passed for this one's"

        assert servers(project.home) == [server]
        assert (project.root / "build/local/scale/scale").stat().st_mtime_ns == built.st_mtime_ns

        edit(project, "kernels/scale/program.toml", "[params]", "[parms]")
        assert "did you mean 'params'" in record()["error"]
    wait_until(lambda: not servers(project.home), "the host program has ended")
    assert not list(project.home.glob(".crosskern/*/*/programs/*/current")), "it made a release"


def test_a_hung_kernel_times_out(project):
    add(project, "scale", SCALE)
    project.invoke("run", "--board", "local")  # PoCL compiles at the first launch, and keeps that
    edit(project, REFERENCE, 'dtype="u1")}', 'dtype="u1"), "gain": -1}')
    with watching(project, "--timeout", 1) as record:
        assert record()["exit_code"] == 6
        edit(project, REFERENCE, '"gain": -1', '"gain": 1')
        assert record()["ok"]


def test_a_save_stops_a_kernel_that_still_hangs(project):
    add(project, "scale", SCALE)
    edit(project, KERNEL, NEVER, ALWAYS)
    with watching(project, "--timeout", 1000) as record:
        wait_until((project.home / "gpu.lock").exists, "the kernel runs")
        [hung] = servers(project.home)
        edit(project, KERNEL, ALWAYS, NEVER)
        assert record()["ok"]
        wait_until(lambda: hung not in servers(project.home), "the hung program has ended")


def test_inputs_stay_on_the_board_and_a_lost_board_is_found_again(project, dropbear):
    add(project, "scale", SCALE)
    project.env["CROSSKERN_SSH_CONFIG"] = str(dropbear.ssh_config)
    image = np.random.default_rng(0).integers(0, 255, (300, 400), dtype="u1")
    np.save(project.root / "in.npy", image)
    with (
        proxy(dropbear) as line,
        watching(project, "--at", line.at, "--input", "src=in.npy", "--out", "out") as record,
    ):
        assert record()["ok"]
        sent = line.sent
        edit(project, KERNEL, "src[y * w + x] * g", "g * src[y * w + x]")
        assert record()["ok"]
        assert line.sent - sent < image.nbytes / 10

        line.cut()  # as after a reboot between two saves
        np.save(project.root / "new.npy", image[:5])
        os.rename(project.root / "new.npy", project.root / "in.npy")
        assert record()["ok"]
        assert (np.load(project.root / "out/dst.npy") == image[:5] * 2.0).all()

        line.refuse()
        edit(project, KERNEL, "g * src[y * w + x]", "src[y * w + x] * g")
        assert record()["exit_code"] == 4
        line.restore()
        assert record()["ok"], "with no further save"


@pytest.mark.gpu
@pytest.mark.parametrize("api", ["cuda", "opencl"])
def test_on_nvidia(project, api):
    add(project, "scale", SCALE)
    with watching(project, "--at", "local", "--api", api, board="x86-nvidia") as record:
        assert record()["ok"]
        [server] = servers(project.home)
        for old, new, code in (("* g;", "* g + oops;", 3), ("oops", "1", 1), ("g + 1;", "g;", 0)):
            edit(project, KERNEL, old, new)
            assert record().get("exit_code", 0) == code
        assert servers(project.home) == [server]


def test_what_no_save_can_mend_ends_it(project):
    add(project, "scale", SCALE)
    ran = project.invoke("watch", "--board", "local", "--set", "gian=1", code=2)
    assert "did you mean 'gain'" in ran.output
