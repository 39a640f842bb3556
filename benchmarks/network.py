"""What a login, a command and a tiny exchange cost at a 5 ms round trip, beside plain ssh."""

import socket
import statistics
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from crosskern.transport import connect
from tests.support.ssh import SERVERS, proxy, ssh_server

KINDS = ["fabric", "openssh"]
RTT_MS = 5


def ssh_options(server, port: int) -> list[str]:
    """For ssh, scp or rsync, which can then call the server `board`."""
    return ["-F", str(server.ssh_config), "-oHostName=127.0.0.1", f"-oPort={port}"]


@contextmanager
def shared_connection(server, port: int, options=()):
    """`ssh_options` with a ControlMaster that is already logged in."""
    with tempfile.TemporaryDirectory() as folder:
        shared = [*ssh_options(server, port), *options, f"-oControlPath={folder}/socket"]
        subprocess.run(["ssh", *shared, "-oControlPersist=600", "-MN", "board"], check=True)
        try:
            yield shared
        finally:
            subprocess.run(["ssh", *shared, "-Oexit", "board"], capture_output=True)


def on_each_server(compare) -> None:
    """Calls `compare(name, folder, stack)` with a new folder, and unwinds the stack after each."""
    for name in SERVERS:
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            compare(name, Path(folder), stack)


def medians(actions, repeats: int, pause: float = 0) -> list[float]:
    """Milliseconds for each action, taken in turns."""
    times = [[] for _ in actions]
    for _ in range(repeats):
        for action, taken in zip(actions, times, strict=True):
            time.sleep(pause)
            began = time.perf_counter()
            action()
            taken.append(1000 * (time.perf_counter() - began))
    return [statistics.median(taken) for taken in times]


def exchange(write, read) -> None:
    write(b"x")
    assert read(1) == b"x"


def bare_echo(stack: ExitStack, rtt_ms: float = RTT_MS):
    """The same proxy with no SSH on it: the floor."""

    def echo() -> None:
        with listener.accept()[0] as caller:
            while data := caller.recv(1):
                caller.send(data)

    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    threading.Thread(target=echo, daemon=True).start()
    link = stack.enter_context(proxy(listener.getsockname()[1], rtt_ms=rtt_ms))
    line = stack.enter_context(socket.create_connection(("127.0.0.1", link.port)))
    return partial(exchange, line.send, line.recv)


def compare(name: str, stack: ExitStack) -> None:
    server = stack.enter_context(ssh_server(name))
    link = stack.enter_context(proxy(server, rtt_ms=RTT_MS))
    shared = stack.enter_context(shared_connection(server, link.port))
    openers = [partial(connect, link.at, kind=kind, ssh_config=server.ssh_config) for kind in KINDS]
    boards = [stack.enter_context(opener()) for opener in openers]

    def ssh(options):
        return partial(subprocess.run, ["ssh", *options, "board", "true"], check=True, input=b"")

    def once(opener) -> None:
        with opener() as board:
            board.run("true")

    def row(work: str, peer: str, times: list[float]) -> None:
        print(f"| {name} | {work} | {peer} | " + " | ".join(f"{ms:.2f}" for ms in times) + " |")

    logins = [ssh(ssh_options(server, link.port)), *(partial(once, opener) for opener in openers)]
    row("connect and run", "ssh", medians(logins, 9))
    commands = [ssh(shared), *(partial(board.run, "true") for board in boards)]
    row("a further command", "ssh with a ControlMaster", medians(commands, 21, pause=0.02))
    echoes = [stack.enter_context(board.start("exec cat")) for board in boards]
    exchanges = [bare_echo(stack), *(partial(exchange, cat.write, cat.read) for cat in echoes)]
    row("one byte there and back", "TCP alone", medians(exchanges, 101))


def main() -> None:
    print(f"| server | work | peer | peer, ms | fabric, ms | openssh, ms |\n{'| --- ' * 6}|")
    for name in SERVERS:
        with ExitStack() as stack:
            compare(name, stack)


if __name__ == "__main__":
    main()
