"""Questions and orders to a running qemu, through the files in its folder."""

import json
import os
import re
import socket
from pathlib import Path


def running_pid(folder: Path) -> int | None:
    """qemu locks its pid file for as long as it lives, so a stale number is never believed."""
    try:
        with (folder / "pid").open() as file:
            try:
                os.lockf(file.fileno(), os.F_TEST, 0)
            except (BlockingIOError, PermissionError):
                return int(file.read() or 0) or None
    except FileNotFoundError:
        pass
    return None


def ask(folder: Path, command: str) -> str:
    """The answer to one monitor command. Raises OSError if qemu has ended."""
    handle = os.open(folder, os.O_PATH)
    try:
        with socket.socket(socket.AF_UNIX) as monitor:
            monitor.settimeout(60)
            monitor.connect(
                f"/proc/self/fd/{handle}/monitor"
            )  # a socket's path is 107 bytes at most
            requests = (
                {"execute": "qmp_capabilities"},
                {
                    "execute": "human-monitor-command",
                    "arguments": {"command-line": command},
                    "id": 1,
                },
            )
            monitor.sendall("".join(map(json.dumps, requests)).encode())
            with monitor.makefile() as replies:
                for reply in map(json.loads, replies):
                    if "id" in reply:
                        return str(reply["return"])
    finally:
        os.close(handle)
    raise ConnectionResetError("qemu closed its monitor")


def forwarded_ports(folder: Path) -> dict[int, int]:
    """The workstation's port for each of the board's that is forwarded."""
    table = ask(folder, "info usernet")
    rows = re.findall(r"TCP\[HOST_FORWARD\] +\d+ +\S+ +(\d+) +\S+ +(\d+)", table)
    return {int(inner): int(outer) for outer, inner in rows}


def has_connections(folder: Path) -> bool:
    return "TCP[ESTABLISHED]" in ask(folder, "info usernet")
