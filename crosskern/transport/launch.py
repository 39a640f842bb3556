"""How a script reaches the board's `sh`.

Every command line that a server sees is the same: `LAUNCHER`. It answers an empty line with a
greeting, and runs the next line. So no login shell has to understand our quoting, no limit on the
length of a command applies, and the shell can be started before we know what it will run.
"""

import os
import shlex
from collections.abc import Sequence

from crosskern.errors import BadInput

GREETING = b"=crosskern-ready="

# Free of quotes, backslashes and "!", which csh and fish read differently. The greeting is put
# together here so that a start-up file which echoes the command line does not greet for it.
LAUNCHER = (
    "read ck_l || exec sleep 1; "  # To dropbear, ending is as bad as printing: see shell.py.
    "ck_n=${IFS#??} ck_l=ready ck_s=; { read ck_s </proc/$PPID/comm; } 2>/dev/null; "
    'echo "=crosskern-$ck_l=$ck_s"; echo "=crosskern-$ck_l=" >&2; '
    "ck_s=; command -v setsid >/dev/null 2>&1 && ck_s=setsid; "
    'IFS= read -r ck_l && eval "$ck_l"'
)
LOGIN_COMMAND = f"exec sh -c '{LAUNCHER}'"

# Linux takes at most 128 KiB in one argument.
LONGEST_WORD = 130_000


def request(script: str, args: Sequence[str]) -> bytes:
    """The line that makes the launcher run `script`, whose first output is then its process id."""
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
    # The launcher outlives the script, and so can report a signal as 128+N, adding no words.
    line = f"exec 9>&2 2>/dev/null; (exec $ck_s sh -c {quoted} 2>&9 9>&-); exit $?\n"
    return os.fsencode(line)


def summary(script: str, args: Sequence[str]) -> str:
    """A script as one short line: its opening comment if it has one, else how it starts."""
    lines = [line.strip() for line in script.splitlines() if line.strip()]
    lines = [line for line in lines if not line.startswith(("#!", "# shellcheck"))]
    titled = lines and lines[0].startswith("#")
    head = f"[{lines[0].lstrip('# ')}]" if titled else "; ".join(lines)
    parts = (head, shlex.join(args).replace("\n", "\\n"))
    return " ".join(part if len(part) <= 160 else f"{part[:157]}..." for part in parts if part)
