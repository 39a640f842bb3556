"""The release store against real shells: dash with GNU tools, and a meagre BusyBox."""

import os
import random
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from crosskern.board import Board
from crosskern.board.profile import Deploy
from crosskern.errors import BadInput
from crosskern.remote.inputs import Inputs
from crosskern.remote.layout import Refused, deploy_folder, project_folder
from crosskern.remote.release import Record, Release
from crosskern.remote.store import Command, Store
from crosskern.remote.survey import read_shelves, read_stored
from crosskern.transport import connect
from tests.support.ssh import wait_until

# No sha256sum, stat, gzip, flock or setsid, and a `sync` that takes no arguments.
OLD_APPLETS = "sh cat chmod dd head id ls md5sum mkdir mv rm rmdir sleep tar touch"
SHELF = "programs/hello"
OWN = f"crosskern-{os.getuid()}"


class Bench:
    def __init__(self, home, transport):
        self.home = home
        self.transport = transport
        self.settings = {}

    def store(self, project="project-a", shelves=(SHELF,)):
        store = Store(self.transport, Board(deploy=Deploy(**self.settings)), project)
        store.look(shelves)
        return store

    def deploy(self, word, files={}, links={}, project="project-a", reuse=True):  # noqa: B006
        """The bytes sent, or None if the board had it."""
        with self.store(project) as store:
            contents = {"hello": f"#!/bin/sh\necho {word}\nread -r _\n".encode(), **files}
            release = Release(SHELF, Record("hello", links=links), contents, store.algorithm)
            if not store.has(release):
                return store.install([release], keep=3, reuse=reuse)[SHELF]
        return None

    def current(self, project="project-a"):
        with self.store(project) as store:
            return Path(store.path(SHELF, store.current(SHELF).name))

    def start(self, project="project-a"):
        store = self.store(project)
        folder = store.path(SHELF, store.current(SHELF).name)
        store.start(Command(folder, [f"{folder}/hello"]))
        return store

    def says(self, project="project-a"):
        with self.start(project) as store:
            word = store.conversation.process.read_line().decode()
            store.conversation.process.close_input()
            store.conversation.process.wait()
        return word

    def back(self):
        with self.store() as store:
            if found := store.earlier(SHELF):
                store.go_back(SHELF, found.name)
        return found

    def undeploy(self, project="project-a"):
        with self.store(project, ()) as store:
            return store.remove([])

    def tree(self):
        return sorted(str(path.relative_to(self.home)) for path in self.home.rglob("*"))


@pytest.fixture(params=["gnu", "busybox"])
def bench(request, tmp_path, monkeypatch):
    home = tmp_path / "a home, 'é'"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    if request.param == "busybox":
        (tools := tmp_path / "bin").mkdir()
        for name in OLD_APPLETS.split():
            (tools / name).symlink_to(shutil.which("busybox"))
        (tools / "sync").write_text('#!/bin/sh\n[ $# = 0 ] || echo "ignoring all arguments" >&2\n')
        (tools / "sync").chmod(0o755)
        monkeypatch.setenv("PATH", str(tools))
    with connect("local") as transport:
        yield Bench(home, transport)


def test_only_what_changed_is_sent(bench):
    files = {f"data/ä {n}\\x/{'long' * 40}": bytes([n]) * 5000 for n in range(4)}
    assert bench.deploy("one", files) > 20_000
    assert bench.deploy("one", files) is None
    assert bench.deploy("two", files) < 100
    assert bench.says() == "two"
    assert all((bench.current() / name).read_bytes() == data for name, data in files.items())


def test_looking_writes_nothing(bench):
    bench.store().close()
    bench.undeploy()
    assert bench.tree() == []


@pytest.mark.parametrize("name", ["hello", "data", ".sums", ".release.json", ".parts"])
@pytest.mark.parametrize("damage", ["change", "remove"])
def test_a_damaged_file_is_noticed_and_mended(bench, name, damage):
    files = {"data": b"d" * 3000, "other": b"o" * 50_000}
    bench.deploy("one", files)
    victim = bench.current() / name
    victim.write_bytes(b"@ok\n\xff\0") if damage == "change" else victim.unlink()
    with pytest.raises(Refused, match="is damaged"):
        bench.current()
    sent = bench.deploy("one", files)
    assert sent < 50_000 or name in (".sums", ".release.json")
    assert bench.says() == "one"
    assert (bench.current() / "data").read_bytes() == files["data"]


def test_a_bad_copy_on_the_board_never_becomes_current(bench):
    bench.deploy("one")
    first = bench.current()
    bench.deploy("two")
    (first / "hello").write_text("#!/bin/sh\necho wrong\n")
    with pytest.raises(Refused, match="did not arrive whole"):
        bench.deploy("one")
    assert bench.says() == "two"
    bench.deploy("one", reuse=False)
    assert bench.says() == "one"


def test_rollback_follows_the_history_and_holds(bench):
    for word in ("one", "two", "three"):
        bench.deploy(word)
    bench.back()
    assert bench.says() == "two"
    with bench.store() as store:
        assert store.shelves[SHELF].held
    bench.deploy("four")
    with bench.store() as store:
        assert not store.shelves[SHELF].held
    bench.back()
    assert bench.says() == "two"
    bench.back()
    assert bench.says() == "one"
    assert bench.back() is None
    assert bench.deploy("four") == 0


def test_rollback_passes_over_a_damaged_release(bench):
    bench.deploy("one")
    bench.deploy("two")
    second = bench.current()
    bench.deploy("three")
    (second / "hello").write_text("junk")
    bench.back()
    assert bench.says() == "one"


def test_pruning_spares_a_running_release_and_the_users_files(bench):
    bench.deploy("one")
    first = bench.current()
    with bench.start() as running:
        bench.deploy("two")
        second = bench.current()
        (second / "measurements.csv").write_text("mine")
        for word in ("three", "four", "five"):
            bench.deploy(word)
        assert (first / "hello").exists()
        running.conversation.process.close_input()
        running.conversation.process.wait()
    bench.deploy("six")
    assert not first.exists()
    assert [path.name for path in second.iterdir()] == ["measurements.csv"]
    assert len(list(first.parent.glob("*/hello"))) == 3
    assert bench.undeploy().left == [str(first.parent.parent)]
    assert (second / "measurements.csv").read_text() == "mine"


def test_links_are_checked(bench):
    (driver := bench.home / "libmali.so").write_text("driver")
    links = {"libOpenCL.so.1": str(driver)}
    bench.deploy("one", links=links)
    assert (bench.current() / "lib/libOpenCL.so.1").readlink() == driver
    driver.unlink()
    with pytest.raises(Refused, match=r"libmali\.so is no longer"):
        bench.deploy("one", links=links)


@pytest.mark.parametrize("folder", [".crosskern", "~", ".", "shared", "~/new/deep/er/"])
def test_undeploy_leaves_the_board_as_it_was(bench, folder):
    for name in ("shared/programs/hello/current", "shared/format", "notes.txt", "work/1.run"):
        (bench.home / name).parent.mkdir(parents=True, exist_ok=True)
        (bench.home / name).write_text("someone else's")
    before = bench.tree()
    bench.settings = {"folder": folder}
    bench.deploy("one", {"big": bytes(2 << 20)})
    bench.deploy("two")
    assert bench.undeploy().shelves == [SHELF]
    assert bench.tree() == before


def test_projects_do_not_mix(bench):
    bench.deploy("one")
    bench.deploy("two", project="project-b")
    assert (bench.says(), bench.says("project-b")) == ("one", "two")
    bench.undeploy()
    assert bench.says("project-b") == "two"
    with bench.store() as store:
        store.remove([], all_projects=True)
    assert bench.tree() == []


def test_copies_and_ci_jobs_get_folders_of_their_own(monkeypatch):
    names = {project_folder(Path("/a/demo")), project_folder(Path("/b/demo"))}
    monkeypatch.setenv("CI_JOB_ID", "7")
    names.add(project_folder(Path("/a/demo")))
    assert len(names) == 3


def test_a_journal_of_system_fixes_outlives_undeploy(bench):
    bench.deploy("one")
    doctor = bench.home / ".crosskern" / OWN / "doctor"
    (doctor / "system").mkdir(parents=True)
    (doctor / "system/journal").write_text("applied")
    (doctor / "probe").write_text("tool")
    assert bench.undeploy().journal == str(doctor / "system")
    assert [path.name for path in doctor.rglob("*")] == ["system", "journal"]
    (doctor / "system/journal").unlink()
    assert not bench.undeploy().journal
    assert bench.tree() == []


def test_a_folder_of_our_name_that_we_did_not_make_is_refused(bench):
    (theirs := bench.home / ".crosskern" / OWN / "project-a").mkdir(parents=True)
    for act in (lambda: bench.deploy("one"), bench.undeploy):
        with pytest.raises(BadInput, match="was not made by crosskern"):
            act()
    assert theirs.is_dir()


def test_a_newer_format_is_refused(bench):
    bench.deploy("one")
    (bench.home / ".crosskern" / OWN / "format").write_text("2\n")
    before = bench.tree()
    for act in (lambda: bench.deploy("two"), bench.undeploy):
        with pytest.raises(BadInput, match="has format 2"):
            act()
    assert bench.tree() == before


@pytest.mark.parametrize(
    ("written", "folder"),
    [("/", "/"), ("~/x/", "x"), ("$HOME", "."), ("//data//ck", "/data/ck"), ("./a/../b", "b")],
)
def test_deploy_folders_as_people_write_them(written, folder):
    assert deploy_folder(Board(deploy=Deploy(written))) == folder


def test_the_fingerprint_follows_libraries_and_not_deploys(bench):
    (vendor := bench.home / "vendor").mkdir()
    bench.settings = {"env": {"LD_LIBRARY_PATH": str(vendor)}}

    def fingerprint():
        with bench.store() as store:
            return store.fingerprint

    before = fingerprint()
    bench.deploy("one")
    assert fingerprint() == before
    (vendor / "libmali.so").write_text("driver")
    assert fingerprint() != before


def test_inputs_are_stored_once_checked_and_kept_within_the_budget(bench):
    bench.settings = {"cache_mb": 1}
    bench.deploy("one")
    a, b, c = (np.full((400, 1000), n, "u1") for n in range(3))

    def store(**arrays):
        with bench.start() as launched:
            inputs = Inputs(launched)
            stored = inputs.store(arrays)
            inputs.close()
            launched.conversation.process.close_input()
            launched.conversation.process.wait()
        assert all(Path(stored[name]).read_bytes() == arrays[name].tobytes() for name in stored)
        return {name: Path(path) for name, path in stored.items()}

    first = store(a=a, small=np.zeros(9), huge=np.zeros(1 << 20))
    assert list(first) == ["a"]
    inode = first["a"].stat().st_ino
    assert store(a=a)["a"].stat().st_ino == inode
    first["a"].write_bytes(b.tobytes())
    store(a=a)
    assert len(store(b=b, c=c, a=a)) == 2
    store(b=b, c=c)
    assert sum(path.stat().st_size for path in first["a"].parent.iterdir()) <= 1 << 20
    with bench.start():
        assert store(a=a) == {}, "another program may be reading what would have to go"


def test_a_large_library_is_shared_by_programs_and_goes_with_the_last_release(bench):
    bench.settings = {"cache_mb": 0}
    library = {"lib/libbig.so": bytes(300_000)}
    assert bench.deploy("one", library) > 300_000
    with bench.store(shelves=["exec/other"]) as store:
        release = Release("exec/other", Record("x"), {"x": b"x", **library}, store.algorithm)
        assert store.install([release], keep=1)["exec/other"] < 1000
        store.remove(["exec/other"])
    for word in ("two", "three", "four"):
        bench.deploy(word)
    assert max(path.stat().st_size for path in bench.home.rglob("*")) < 300_000


def test_an_install_that_is_cut_short_leaves_nothing(bench):
    bench.deploy("one")
    before = bench.tree()
    with bench.store() as store:
        ask = store.conversation.ask

        def cut(*calls, using, payload):
            def half():
                yield b"".join(payload)[:9000]
                store.conversation.process.close_input()

            return ask(*calls, using=using, payload=half())

        store.conversation.ask = cut
        release = Release(SHELF, Record("hello"), {"hello": bytes(20_000)}, store.algorithm)
        with pytest.raises(Refused, match="did not arrive whole"):
            store.install([release], keep=3)
    wait_until(lambda: bench.tree() == before, "the stage is gone")


def test_the_scripts_parse_in_other_shells():
    for path in Path(__import__("crosskern.remote").remote.__file__).parent.glob("*.sh"):
        for shell in (["dash"], ["bash", "--posix"], ["busybox", "sh"]):
            subprocess.run([*shell, "-n", path], check=True)


def test_any_answer_is_read_without_naming_a_strange_path():
    rng = random.Random(1)
    marks = [
        "@shelf s",
        "@release",
        "@kept",
        "@held",
        "@previous",
        "@listing",
        "@verdict",
        "@stored",
    ]
    words = ["", "../../x", "1-" + "a" * 16, "9" * 5000, "{", '{"executable": 1}', "\udcff", "-r 1"]
    for _ in range(500):
        lines = [f"{rng.choice([*marks, ''])} {rng.choice(words)}".strip() for _ in range(20)]
        assert not read_stored(lines)
        for shelf in read_shelves(lines).values():
            assert not (shelf.current and shelf.current.record)
            assert all("/" not in name for name in shelf.kept)
