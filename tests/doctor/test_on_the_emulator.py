"""Faults that need a real board, and fixes to its system. Every board here is a throwaway one."""

from contextlib import closing

import pytest

from crosskern.doctor.applying import Journal
from crosskern.doctor.system_plan import Step, plan_system
from crosskern.errors import BadInput, ProgramFailed
from crosskern.pipeline import doctoring
from crosskern.pipeline.examining import examine, request_for
from crosskern.pipeline.workspace import Workspace
from crosskern.project import Project
from tests.support import mali
from tests.support.doctor import Bench, faults, only
from tests.support.emulator import Link

pytestmark = [pytest.mark.emulator, pytest.mark.slow]

ARM = "arm-linux-gnueabihf-gcc"
LIB = "/usr/lib/arm-linux-gnueabihf"
LISTS = "int main(void) { unsigned n = 0; clGetPlatformIDs(0, 0, &n); return n == 0; }"
PATIENCE = 300
JOURNAL = "/root/doctor"
TOUCHED = "/etc /var/cache/ldconfig /dev/mali0 " + " ".join(
    f"{top}/lib/*/{names}" for top in ("", "/usr") for names in ("lib[Omd]*", ".[a-z]*")
)


@pytest.fixture
def on(project, fresh_board, monkeypatch):
    """`on()` is the fresh board's target, and `on(user=True)` that of an ordinary user."""
    monkeypatch.setenv("CROSSKERN_SSH_CONFIG", str(fresh_board.ssh_config))
    with closing(Workspace(Project(project.root))) as workspace:
        yield lambda board="", user=False, **choices: workspace.target(
            board, at=fresh_board.user_at if user else fresh_board.at, **choices
        )


@pytest.fixture
def bench(tmp_path):
    """Only to build files with."""
    return Bench(tmp_path, None, None, None)


def look(target, **options):
    return examine(target, request_for(target, seconds=PATIENCE, **options))


def snapshot(board, folders=TOUCHED):
    """A file that was rewritten, even with the same bytes, has another inode or time."""
    listing = f"find {folders} ! -type d -exec ls -lndi --full-time {{}} +"
    found = board.run(f"{listing}; find {folders} -type d; true")
    # ldconfig's own cache is put back as a copy.
    return sorted(" ".join(line.split()["aux-cache" in line :]) for line in found.splitlines())


def test_a_system_fix_serves_every_program_and_is_undone(project, bench, fresh_board):
    board = fresh_board
    mali.install(board, "vendor", mali.blob("arm", soname=None, needs=("libdrm.so.2",)))
    stub = bench.library("libOpenCL.so.1", source="int clGetPlatformIDs(void) {}", cc=ARM)
    board.put(
        {
            "/opt/gpu/lib/libdrm.so.2": mali.empty_library("arm", "libdrm.so.2"),
            f"{LIB}/libOpenCL.so.1": "libmali.so",
            f"{LIB}/libOpenCL.so": Link("gone"),
            "/usr/bin/app": bench.program("app", stub, source=LISTS, cc=ARM),
        }
    )
    board.run("chmod 600 /dev/mali0")
    before = snapshot(board)

    def doctor(*words, code=0):
        words = ("--at", board.at, "--timeout", PATIENCE, "--json", *words)
        return project.invoke("doctor", *words, code=code, env=board.env)

    fixed = doctor("--fix", "--system")
    assert fixed.records[0]["findings"] == []
    assert "the plan:" in fixed.stderr and "(the present one is kept)" in fixed.stderr
    board.run("env -i /usr/bin/app")
    assert board.run("readlink /lib/*/libmali.so.1") == "/vendor/lib/libmali.so\n"
    assert board.run("cat /etc/ld.so.conf.d/zz-crosskern.conf") == "/opt/gpu/lib\n"
    assert 'KERNEL=="mali0"' in board.run("cat /etc/udev/rules.d/99-crosskern-gpu.rules")
    assert board.run("stat -c '%a %G' /dev/mali0") == "660 video\n"
    assert doctor("--fix", "--system").records[0]["done"] == ["nothing was changed"]
    doctor("--undo")
    assert snapshot(board) == before
    assert doctor("--undo").records[0]["done"] == []


STEPS = [
    Step("folder", "/etc/t/new"),
    Step("link", "/etc/t/file", "/elsewhere"),
    Step("file", "/etc/t/new/a b", "text\n"),
    Step("remove", "/etc/t/link"),
    Step("cache", "/etc/ld.so.cache", "ldconfig"),
]
STAGE = "mkdir /etc/t; echo old >/etc/t/file; ln -s nothing /etc/t/link"
WATCHED = "/etc/t /etc/ld.so.cache /var/cache/ldconfig"

# Takes the place of `mv`, and kills the fix around its Nth call.
DYING_MV = """#!/bin/sh
read -r left </tmp/left
echo $((left - 1)) >/tmp/left
[ "$left" = 1 ] && kill -9 $PPID && exit
exec busybox mv "$@"
"""


def test_undo_after_a_fix_that_was_cut_off_between_two_renames(fresh_board):
    board = fresh_board
    board.run(f"{STAGE}; rm /bin/mv")
    board.put({"/bin/mv": DYING_MV})
    before = snapshot(board, WATCHED)
    journal = Journal(board.transport, JOURNAL, None)
    relink = [Step("link", "/etc/t/link", "other")]
    for steps, call in ((STEPS[:3], 1), (relink, 2), (STEPS[3:], 2)):
        board.run("echo $1 >/tmp/left", call)
        with pytest.raises(ProgramFailed):
            journal.begin(steps)
        assert board.run("cat /etc/t/file; ls /etc/ld.so.cache; ls -A /etc /etc/t | grep kept$")
        journal.undo()
        assert snapshot(board, WATCHED) == before
    assert not board.run(f"ls {JOURNAL}")


def test_an_undo_that_was_cut_off_does_not_remove_what_it_had_restored(fresh_board):
    board = fresh_board
    board.run(STAGE)
    before = snapshot(board, "/etc/t")
    journal = Journal(board.transport, JOURNAL, None)
    journal.apply([Step("file", "/etc/t/file", "old\n")])
    board.run("mv /etc/t/.crosskern-*.kept /etc/t/file")
    journal.undo()
    assert snapshot(board, "/etc/t") == before


def test_undo_leaves_what_has_changed_since(fresh_board):
    board = fresh_board
    board.run(STAGE)
    journal = Journal(board.transport, JOURNAL, None)
    journal.apply(STEPS[:4])
    board.run(f"rm /etc/t/file; echo theirs >/etc/t/file; echo format 2 >{JOURNAL}/system/journal")
    with pytest.raises(BadInput, match="format 2"):
        journal.undo()
    board.run(f"echo format 1 >{JOURNAL}/system/journal")
    said = "\n".join(journal.undo())
    assert "left /etc/t/file alone" in said
    kept = said.partition("is still in ")[2].split()[0]
    assert board.run("cat /etc/t/file $1; ls /etc/t", kept).split() == [
        "theirs",
        "old",
        "file",
        "link",
    ]


def test_a_read_only_root(on, fresh_board):
    board = fresh_board
    board.run(f"{STAGE}; mount -o bind /usr /usr; mount -o remount,bind,ro /usr")
    before = snapshot(board, WATCHED)
    with pytest.raises(ProgramFailed, match="read-only"):
        Journal(board.transport, JOURNAL, None).apply([*STEPS[:2], Step("link", "/usr/lib/x", "y")])
    assert snapshot(board, WATCHED) == before
    board.run("mount -o bind /root /root; mount -o remount,bind,ro /root")
    assert "read-only" in only(look(on(), binary="/bin/busybox"), "folder-unusable", "warning")
    assert not board.run("ls /tmp")


def test_a_run_that_finds_no_device_calls_the_doctor(project, fresh_board):
    mali.install(fresh_board, "current", loader=True)
    words = ("--board", "rk3288", "--at", fresh_board.user_at, "--program", "vector_add")
    ran = project.invoke("run", *words, code=5, env=fresh_board.env)
    assert "not in the group video" in ran.output and "usermod -aG video" in ran.output


def test_a_board_with_no_driver_refuses_a_deploy(project, fresh_board):
    fresh_board.run(f"rm {LIB}/libOpenCL.so* {LIB}/libpocl.so* /etc/OpenCL/vendors/*")
    words = ("--board", "rk3288", "--at", fresh_board.at, "--program", "vector_add")
    ran = project.invoke("deploy", *words, code=5, env=fresh_board.env)
    assert "the board has no OpenCL driver" in ran.output


def test_programs_that_cannot_start(on, bench, fresh_board):
    board = fresh_board
    library = bench.library("libone.so.1", cc=ARM)
    program = bench.program("app", library, cc=ARM)
    board.run("mkdir /data; mount -t tmpfs -o noexec data /data; rm /bin/uname")
    board.put(
        {
            "/bin/uname": "#!/bin/sh\necho 4.4.194 aarch64\n",
            "/opt/wide": bench.program("wide", cc="aarch64-linux-gnu-gcc"),
            "/opt/app": program,
            "/data/app": program,
            "/usr/local/lib/libone.so.1": library,
        }
    )
    target = on()
    assert "whatever uname says" in only(look(target, binary="/opt/wide"), "wrong-userland")
    assert "/data is mounted noexec" in only(look(target, binary="/data/app"), "noexec")
    stale = look(target, binary="/opt/app")
    assert "run `ldconfig`" in only(stale, "cache-stale")
    request = request_for(target, binary="/opt/app", seconds=PATIENCE)
    assert faults(doctoring.fix_system(target, request, stale).case) == []
    board.run("/opt/app")


def test_a_folder_with_a_libc_of_its_own_never_gets_into_the_cache(on, bench, fresh_board):
    board = fresh_board
    library = bench.library("libone.so.1", cc=ARM)
    board.put(
        {
            "/opt/app/bin/app": bench.program("app", library, cc=ARM),
            "/opt/app/lib/libone.so.1": library,
            "/opt/app/lib/libc.so.6": bench.library("libc.so.6", "-nostdlib", cc=ARM),
        }
    )
    before, target = snapshot(board, "/etc"), on()
    request = request_for(target, binary="/opt/app/bin/app", seconds=PATIENCE)
    case = examine(target, request)
    assert plan_system(case)[-1].kind == "cache"
    (done,) = doctoring.fix_system(target, request, case).done
    assert done.endswith("/libone.so.1 -> /opt/app/lib/libone.so.1")
    assert snapshot(board, "/etc") == before
    board.run("/opt/app/bin/app")


# The board has no sudo. This one wants the password "$open".
SUDO = r"""int main(int count, char **words) {
    char typed[9] = "";
    if (strcmp(words[1], "-S") || read(0, typed, 8) < 0 || strcmp(typed, "$open\n"))
        return write(2, "sudo: no\n", 9);
    return setgid(0) || setuid(0) || execvp(words[4], words + 4);
}"""


def test_a_jetson_that_works_only_as_root(on, bench, fresh_board):
    source = 'int cuInit(void) { return open("/dev/nvhost-ctrl-gpu", 2) < 0 ? 100 : 0; }'
    fresh_board.put({f"{LIB}/libcuda.so.1": bench.library("libcuda.so.1", source=source, cc=ARM)})
    fresh_board.run("mknod -m 600 /dev/nvhost-ctrl-gpu c 1 3")
    target = on(user=True, api="cuda")
    case = look(target)
    said = only(case, "device-denied")
    assert "mode 0600" in said and "--fix --system" in said
    with pytest.raises(BadInput, match="has no sudo"):
        doctoring.fix_system(target, request_for(target), case)

    fresh_board.put({"/usr/bin/sudo": bench.program("sudo", source=SUDO, cc=ARM)})
    fresh_board.run("chmod 4755 /usr/bin/sudo")
    folder, steps = case.facts.system.folder, plan_system(case)[:1]
    with pytest.raises(BadInput, match="without its password"):
        Journal(target.transport, folder, lambda prompt, secret: "wrong").apply(steps)
    Journal(target.transport, folder, lambda prompt, secret: "$open").apply(steps)
    assert fresh_board.run("stat -c %a /dev/nvhost-ctrl-gpu") == "660\n"
