"""How a script reaches the board's `sh`.

Every command line that a server sees is the same: launcher.sh. It answers an empty line with a
greeting, and runs the next line. So no login shell has to understand our quoting, no limit on the
length of a command applies, and the shell can be started before we know what it will run.
"""

import os
import shlex
from collections.abc import Sequence

from crosskern.errors import BadInput
from crosskern.transport.helpers import shell_script

GREETING = b"=crosskern-ready="
PING = b"echo\n"

_lines = map(str.strip, shell_script("launcher.sh").splitlines())
LAUNCHER = " ".join(line for line in _lines if line and not line.startswith("#"))
LOGIN_COMMAND = f"exec sh -c '{LAUNCHER}'"

# Linux takes at most 128 KiB in one argument.
LONGEST_WORD = 130_000
# Reading this many bytes one at a time costs a board about as much as starting dd.
_WORTH_A_PROCESS = 500


def request(script: str, args: Sequence[str]) -> bytes:
    """What makes a launcher run `script`, whether or not it has greeted yet.

    The greeting is followed by a line with the script's process id, then by its own output.
    """
    words = [os.fsencode(word) for word in (f"echo $$\n{script}", "crosskern", *args)]
    for word in words:
        if b"\0" in word:
            raise BadInput("a command for the board holds a NUL character", "remove it")
        if len(word) > LONGEST_WORD:
            raise BadInput(
                f"a command or argument of {len(word):,} bytes is above the limit of "
                f"{LONGEST_WORD:,}",
                "send it as a file",
            )
    quoted = shlex.join(map(os.fsdecode, words)).replace("\n", "'\"$ck_n\"'")
    line = os.fsencode(f"ck_run {quoted}")
    # Shells disagree on the length of anything but ASCII.
    if len(line) > _WORTH_A_PROCESS and line.isascii():
        return b"\nck_long %d\n%b" % (len(line), line)
    return b"\n%b\n" % line


def summary(script: str, args: Sequence[str]) -> str:
    """A script as one short line: its opening comment if it has one, else how it starts."""
    lines = [line.strip() for line in script.splitlines() if line.strip()]
    lines = [line for line in lines if not line.startswith(("#!", "# shellcheck"))]
    titled = lines and lines[0].startswith("#")
    head = f"[{lines[0].lstrip('# ')}]" if titled else "; ".join(lines)
    parts = (head, shlex.join(args).replace("\n", "\\n"))
    return " ".join(part if len(part) <= 160 else f"{part[:157]}..." for part in parts if part)
