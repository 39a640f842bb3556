"""Deploys and custom programs through the pipeline, over real SSH."""

import logging
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest

from crosskern.data.jobs import make_job
from crosskern.errors import BadInput, BuildFailed, ProgramFailed, TimedOut
from crosskern.pipeline.custom import run_custom
from crosskern.pipeline.deploying import deploy, deploy_all, launch, launch_unreleased, rollback
from crosskern.pipeline.workspace import Workspace
from crosskern.places import BUNDLED
from crosskern.project import Project
from crosskern.remote.session import Session
from tests.support.ssh import proxy, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def line(show, dropbear, monkeypatch):
    """Each `with line() as (target, program)` is one command line."""
    monkeypatch.setenv("CROSSKERN_SSH_CONFIG", str(dropbear.ssh_config))

    @contextmanager
    def opened(name="show", at=dropbear.at, root=show.root):
        with closing(Workspace(Project(root))) as workspace:
            target = workspace.target("here", at=at)
            yield target, target.program(name)

    return opened


def run(line, folder, timeout=60, deployed=False, **options):
    with line(**options) as (target, program):
        return run_custom(target, program, folder, timeout=timeout, deployed=deployed)


def commands(caplog):
    return [message for message in caplog.messages if "127.0.0.1" in message and "$ " in message]


def test_an_unchanged_deploy_of_many_is_one_command_and_no_payload(show, line, dropbear, caplog):
    show.write("host_src/show/big.txt", np.random.default_rng(0).bytes(1_500_000))
    for name in ("second", "third"):
        show.write(f"host_src/{name}/main.c", "int main(void) { return 0; }\n")
    show.write("host_src/broken/main.c", "int main(void) { return }\n")
    with proxy(dropbear) as link:
        with line(at=link.at) as (target, _):
            first = deploy_all(target, target.programs())
        assert isinstance(first.pop("broken"), BuildFailed)
        assert all(each.changed for each in first.values())
        before = link.sent
        with line(at=link.at) as (target, _), caplog.at_level(logging.DEBUG, "crosskern"):
            again = deploy_all(target, [target.program(name) for name in first])
        assert link.sent - before < 12_000
    assert len(commands(caplog)) == 1
    assert {name: (each.release, each.changed) for name, each in again.items()} == {
        name: (each.release, False) for name, each in first.items()
    }


def test_an_edit_is_deployed_and_run_in_one_command(show, line, tmp_path, caplog):
    assert run(line, tmp_path / "a").stdout == "word: one\n"
    show.say("two")
    with caplog.at_level(logging.DEBUG, "crosskern"):
        assert run(line, tmp_path / "b").stdout == "word: two\n"
    assert len(commands(caplog)) == 1
    assert (tmp_path / "b/copy.txt").read_text() == "two"
    assert (tmp_path / "b/stdout.txt").read_text() == "word: two\n"


def test_a_corrupted_file_is_sent_again(show, line, tmp_path):
    with line() as (target, program):
        first = Path(deploy(target, program, explicit=True).folder)
    (first / ".send/word.txt").write_text("bad")
    with pytest.raises(ProgramFailed, match="is damaged"):
        run(line, tmp_path, deployed=True)
    show.say("two")
    assert run(line, tmp_path).stdout == "word: two\n"
    show.say("one")  # Its release on the board looks right by name, and is not.
    assert run(line, tmp_path).stdout == "word: one\n"


def test_a_rollback_holds_until_an_explicit_deploy(show, line, tmp_path):
    run(line, tmp_path)
    with line() as (target, program), pytest.raises(BadInput, match="no whole release before"):
        rollback(target, program)
    show.say("two")
    run(line, tmp_path)
    with line() as (target, program):
        rollback(target, program)
    source = show.root / "host_src/show/main.c"
    good = source.read_text()
    source.write_text("this does not compile")
    assert run(line, tmp_path).stdout == "word: one\n"
    source.write_text(good)
    with line() as (target, program):
        assert deploy(target, program, explicit=False).held
        assert deploy(target, program, explicit=True).sent_bytes == 0
    show.say("three")
    assert run(line, tmp_path).stdout == "word: three\n"


def test_failures_are_named_and_leave_their_output(show, line, tmp_path):
    for word, error, told in (
        ("fail", ProgramFailed, "exited with status 3"),
        ("crash", ProgramFailed, r"(?s)SIGSEGV.*invoke debug --board here --program show"),
        ("hang", TimedOut, "more than 1 s"),
    ):
        show.say(word)
        with pytest.raises(error, match=told):
            run(line, tmp_path / word, timeout=1 if word == "hang" else 60)
        assert (tmp_path / word / "copy.txt").read_text() == word


def test_copies_of_a_project_and_parallel_runs_never_mix(show, line, tmp_path):
    other = shutil.copytree(show.root, tmp_path / "other" / show.root.name)
    (other / "host_src/show/word.txt").write_text("two")

    def word(index):
        return run(line, tmp_path / str(index), root=(show.root, other)[index % 2]).stdout

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(word, range(6))) == ["word: one\n", "word: two\n"] * 3
    assert run(line, tmp_path, deployed=True).stdout == "word: one\n"


def test_an_old_kernel_release_is_spoken_to_by_its_own_manifest(show, line):
    folder = shutil.copytree(BUNDLED / "kernels/vector_add", show.root / "kernels/add")
    a = np.arange(100_000, dtype="f4")

    def outputs(start):
        with line("add") as (target, program), start(target, program) as launched:
            job = make_job(launched.manifest, {"a": a, "b": a})
            stored = launched.store_inputs(job.arrays)
            assert len(stored) == 2
            session = Session(launched.process, launched.manifest, target.board, launched.api)
            with closing(session):
                [(name, values)] = session.run(job, stored=stored).outputs.items()
        assert np.array_equal(values, 2 * a)
        return name

    assert outputs(launch) == "c"
    manifest = folder / "program.toml"
    manifest.write_text(manifest.read_text().replace("\nc ", "\nsum ").replace('"c"', '"sum"'))
    assert outputs(launch_unreleased) == "sum"
    assert outputs(lambda target, program: launch(target, program, deployed=True)) == "c"


def test_the_tasks_chain_and_undeploy_leaves_nothing(show):
    [first] = show.invoke("deploy", "--board", "here", "--json").records
    assert (first["program"], first["changed"]) == ("show", True)
    show.say("two")
    second, back, gone = show.invoke("deploy", "rollback", "undeploy", "--json").records
    assert (back["rolled_back_from"], back["release"]) == (second["release"], first["release"])
    assert gone["removed"] == ["show"]
    assert not (show.home / ".crosskern").exists()
    assert "is not deployed" in show.invoke("rollback", code=2).stderr


def test_ctrl_c_leaves_nothing_running(show):
    show.say("hang")
    show.invoke("build", "--board", "here")
    words = ("exec", "--file", "build/here/show/show", "--send", "host_src/show/../show/word.txt")
    with show.start(*words) as command:
        pid = next(int(line) for line in command.stdout if line.strip().isdecimal())
        command.send_signal(signal.SIGINT)
        assert command.wait() == 130
    assert not Path(f"/proc/{pid}").exists()
    wait_until(lambda: not list(show.home.rglob("*.run")), "the work folder is gone")


def test_parallel_ctest_runs_do_not_break_dropbears_connection(show, dropbear):
    def run(number):
        command = [sys.executable, "-m", "crosskern.runner", "--project", show.root]
        command += ["--board", "here", "--at", link.at, "--", "/bin/sh", "-c", script]
        return subprocess.check_output(command, env=env, input=b"")

    env = os.environ | show.env | {"CROSSKERN_SSH_CONFIG": str(dropbear.ssh_config)}
    script = "echo $SSH_CONNECTION"
    with proxy(dropbear, rtt_ms=30) as link, ThreadPoolExecutor(4) as pool:
        first = run(0)
        assert first.strip() and set(pool.map(run, range(12))) == {first}
