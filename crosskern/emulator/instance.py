"""One emulated board: started on demand, kept between commands, stopped on request."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock
from msgspec import Struct

from crosskern.emulator import monitor, tools
from crosskern.emulator.disks import write_ext4
from crosskern.emulator.keys import key_folder
from crosskern.emulator.machines import machine_for
from crosskern.errors import BadInput, Unreachable
from crosskern.places import cache_folder, replacing
from crosskern.progress import working
from crosskern.text import printable

FORMAT = 1  # of a board's folder
IDLE_SECONDS = 30 * 60
_BOOT_SECONDS = 300
# The disk that is named last becomes /dev/vda.
_OPTIONS = """
    -smp 2 -m 2048 -nodefaults -display none -daemonize -kernel kernel -initrd initramfs
    -serial file:console.log -qmp unix:monitor,server=on,wait=off
    -device virtio-rng-device
    -device virtio-9p-device,fsdev=kernels,mount_tag=kernels
    -device virtio-blk-device,drive=disk
    -drive id=disk,file=disk.img,if=none,format=raw,cache=unsafe
    -device virtio-blk-device,drive=image
    -drive id=image,file=root.img,if=none,format=raw,readonly=on
    -device virtio-net-device,netdev=net
    -netdev user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:0-:22
"""
# Changing page rights and addresses makes qemu translate the same code again and again.
_KERNEL_ARGUMENTS = (
    "console=ttyAMA0 quiet panic=-1 cryptomgr.notests mitigations=off rodata=off norandmaps"
)
_UP = "emulated board is up"
_PANIC = "Kernel panic - not syncing"
_UP_OR_DOWN = re.compile(f"{_UP}|system is going down|reboot: |{_PANIC}")


class Endpoint(Struct, frozen=True):
    at: str
    ssh_config: Path


class State(Struct, frozen=True):
    """`has_disk` is true from the first start until `stop`, also while the board is off."""

    arch: str
    name: str
    has_disk: bool
    pid: int | None = None
    endpoint: Endpoint | None = None

    @property
    def running(self) -> bool:
        return self.pid is not None


class Emulator:
    """Boards of different names share one image, and each has a disk of its own for changes."""

    def __init__(self, arch: str, name: str = "", *, idle_seconds: float = IDLE_SECONDS) -> None:
        self.arch = arch
        self.machine = machine_for(arch)
        self.name = name or os.environ.get("CROSSKERN_EMULATOR") or "default"
        if not re.fullmatch(r"[\w-]{1,64}", self.name):
            raise BadInput(
                f"{self.name!r} cannot be the name of an emulated board",
                "use letters, digits, - and _ in CROSSKERN_EMULATOR",
            )
        self.idle_seconds = idle_seconds
        self.folder = cache_folder("emulator", "boards") / f"{arch}-{self.name}"

    def start(self) -> Endpoint:
        """Build and boot as far as needed, and return once the board takes logins."""
        with _lock(self.folder):
            if not (endpoint := self._state().endpoint):
                if not (self.folder / "disk.img").exists():
                    self._make_disk()
                self._check_format()
                self._power_on()
                endpoint = self._state().endpoint
            (self.folder / "used").touch()
        if not endpoint:
            raise self._did_not_boot()
        if not self._is_up():
            with working(f"booting the emulated {self.machine.debian_arch} board"):
                self._await_boot()
        return endpoint

    def state(self) -> State:
        with _lock(self.folder):
            return self._state()

    def _state(self) -> State:
        has_disk = (self.folder / "disk.img").exists()
        if pid := monitor.running_pid(self.folder):
            try:
                return State(self.arch, self.name, has_disk, pid, _endpoint(self.folder))
            except (ConnectionError, FileNotFoundError):  # it is ending this very moment
                _kill(self.folder)
            except TimeoutError:
                raise Unreachable(
                    f"the emulated board (pid {pid}) does not answer",
                    "end it with `invoke emulator --stop`",
                ) from None
        return State(self.arch, self.name, has_disk)

    def stop(self) -> bool:
        """End the board and discard its changes. False if there was nothing to discard."""
        with _lock(self.folder):
            _kill(self.folder)
            if existed := self.folder.exists():
                shutil.rmtree(self.folder)
            return existed

    def cut_power(self) -> None:
        """End the board at once. What had reached its disk is there at the next start."""
        with _lock(self.folder):
            _kill(self.folder)

    @contextmanager
    def forwarding(self, port: int) -> Iterator[Endpoint]:
        """Reach another SSH server of the running board, on a new port of 127.0.0.1."""
        with _lock(self.folder):
            if port not in monitor.forwarded_ports(self.folder):
                monitor.ask(self.folder, f"hostfwd_add tcp:127.0.0.1:0-:{port}")
            endpoint = _endpoint(self.folder, port)
        try:
            yield endpoint
        finally:
            with suppress(OSError):
                monitor.ask(self.folder, f"hostfwd_remove tcp:{endpoint.at.partition('@')[2]}")

    def _make_disk(self) -> None:
        from crosskern.emulator.image import image_for

        image = image_for(self.machine)
        keys = key_folder()
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(0o700)
        (self.folder / "format").write_text(str(FORMAT))
        # The disk suits only this image, so hold on to it even if a newer one replaces it.
        for file in image.iterdir():
            (self.folder / file.name).hardlink_to(file)
        with TemporaryDirectory(dir=self.folder) as temporary:
            tree = Path(temporary, "disk")
            for folder in ("work", "upper/etc/dropbear", "upper/root/.ssh"):
                (tree / folder).mkdir(parents=True)
            for path in tree.rglob("*"):
                path.chmod(0o700 if "root" in path.relative_to(tree).parts else 0o755)
            shutil.copy(keys / "host_key", tree / "upper/etc/dropbear")
            shutil.copy(keys / "login_key.pub", tree / "upper/root/.ssh/authorized_keys")
            with replacing(self.folder / "disk.img") as draft:
                write_ext4(tree, draft, "4G", "-J", "size=16")

    def _check_format(self) -> None:
        mark = self.folder / "format"
        if mark.exists() and mark.read_text() != str(FORMAT):
            raise BadInput(
                "another version of crosskern made this emulated board's disk",
                "use that version, or discard the disk with `invoke emulator --stop`",
            )

    def _power_on(self) -> None:
        key_folder()
        kernels = cache_folder("emulator", "kernels", self.machine.debian_arch)
        options = [
            *self.machine.options,
            *_OPTIONS.split(),
            *("-append", _KERNEL_ARGUMENTS, "-pidfile", str(self.folder / "pid"), "-fsdev"),
            "local,id=kernels,security_model=mapped-file,path=" + str(kernels).replace(",", ",,"),
        ]
        (self.folder / "used").touch()
        tools.run(self.machine.qemu, *options, cwd=self.folder)
        pid = monitor.running_pid(self.folder)
        keeper = (sys.executable, "-m", "crosskern.emulator.keeper", self.folder)
        subprocess.run(
            [*keeper, str(pid), str(self.idle_seconds)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            cwd=Path(__file__).parents[2],  # -m would import the project's files from its folder
        )

    def _console(self) -> str:
        try:
            return (self.folder / "console.log").read_text(errors="replace")
        except FileNotFoundError:
            return ""

    def _is_up(self) -> bool:
        return _UP_OR_DOWN.findall(self._console())[-1:] == [_UP]

    def _await_boot(self) -> None:
        deadline = time.monotonic() + _BOOT_SECONDS
        while not self._is_up():
            # A board that was up may panic once, and boot again.
            _, was_up, since = self._console().rpartition(_UP)
            failed = since.count(_PANIC) > bool(was_up)
            if failed or not monitor.running_pid(self.folder) or time.monotonic() > deadline:
                self.cut_power()
                raise self._did_not_boot()
            with suppress(FileNotFoundError):
                (self.folder / "used").touch()
            time.sleep(0.05)

    def _did_not_boot(self) -> Unreachable:
        console = self._console()
        return Unreachable(
            "the emulated board did not boot",
            "`invoke emulator --stop` discards its changes, and the next start is a fresh one",
            detail=printable((console.rpartition(_PANIC)[0] or console)[-1000:]),
        )


def _lock(folder: Path) -> FileLock:
    return FileLock(folder.with_name(f"{folder.name}.lock"))


def _endpoint(folder: Path, port: int = 22) -> Endpoint:
    outer = monitor.forwarded_ports(folder)[port]
    return Endpoint(f"root@127.0.0.1:{outer}", cache_folder("emulator", "keys") / "ssh_config")


def _kill(folder: Path) -> None:
    if pid := monitor.running_pid(folder):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
        while monitor.running_pid(folder):
            time.sleep(0.01)


def power_off_if_unused(folder: Path, pid: int, since_ns: int) -> None:
    """Under the lock, so that a board is never ended just after `start` has handed it out."""
    with _lock(folder):
        unused = (folder / "used").stat().st_mtime_ns == since_ns
        if unused and monitor.running_pid(folder) == pid and not monitor.has_connections(folder):
            _kill(folder)
