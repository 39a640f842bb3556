"""Write steps as a ninja file, run it, and sort what each step printed."""

import os
import shlex
import shutil
import site
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from msgspec import Struct

from crosskern.errors import BadInput, BuildFailed
from crosskern.progress import log, while_compiling, working

# These would slip the workstation's headers and libraries into a board's program.
_LEAKS = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "LD_RUN_PATH")
_STEP_DONE = "\x1e"


class Step(Struct, frozen=True):
    output: Path
    command: tuple[str, ...]
    inputs: tuple[Path, ...]
    compiles: bool = False  # from inputs[0]; the command writes `depfile`
    launcher: tuple[str, ...] = ()  # goes before the command, and is of no interest to editors
    # For OUTPUT.rsp, where a command would be too long. Compilers disagree on how to quote there.
    listed: tuple[Path, ...] = ()

    @property
    def depfile(self) -> str:
        return f"{self.output}.d"


class Printed(Struct, frozen=True):
    text: str
    failed: bool


def installed_program(name: str) -> str:
    """A program from one of crosskern's Python dependencies, whose folder need not be on PATH."""
    folders = [os.path.dirname(sys.executable), *os.get_exec_path(), f"{site.getuserbase()}/bin"]
    if found := shutil.which(name, path=os.pathsep.join(folders)):
        return found
    raise BadInput(f"{name} is not installed", f"install it with: pip install {name}")


def environment() -> dict[str, str]:
    """For compilers, whose messages are read in English."""
    kept = {name: value for name, value in os.environ.items() if name not in (*_LEAKS, "LC_ALL")}
    return kept | {"LC_MESSAGES": "C", "LANGUAGE": "C"}


def steps_text(steps: Iterable[Step], workshop: Path) -> str:
    lines = ["bar = |", "rule run", "  command = $run", "  description = $label"]
    quote = cache(shlex.quote)  # most words are the same in every step
    for step in steps:
        inputs = " ".join(map(_path, step.inputs))
        lines += [
            "",
            f"build {_path(step.output)}: run {inputs}",
            f"  run = {_value(' '.join(map(quote, (*step.launcher, *step.command))))}",
            f"  label = {_value(str(step.output))}",
            *([f"  depfile = {_value(step.depfile)}"] if step.compiles else []),
        ]
        if step.listed:
            names = (str(path).removeprefix(f"{workshop}/") for path in step.listed)
            lines.append(f"  rspfile = {_value(str(step.output))}.rsp")
            lines.append(f"  rspfile_content = {_value(' '.join(names))}")
    return "\n".join(lines) + "\n"


def including_text(files: Iterable[Path]) -> str:
    return "bar = |\n" + "".join(f"subninja {_path(file)}\n" for file in files)


def run(file: Path, title: str) -> dict[Path, Printed]:
    """Do every step that can be done, and return what those that printed or failed said."""
    command = [installed_program("ninja"), "-f", file.name, "-k", "0"]
    lines: list[str] = []
    with (
        working(title),
        subprocess.Popen(
            command,
            cwd=file.parent,
            env=environment() | {"NINJA_STATUS": _STEP_DONE},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        ) as ninja,
    ):
        try:
            if chore := while_compiling.get():
                chore()
            for line in ninja.stdout or ():
                lines.append(line)
                if line.startswith(_STEP_DONE):
                    log.debug("made %s", line.strip())
        except BaseException:
            ninja.terminate()  # it stops the compilers and removes their half-written files
            raise
    printed = dict(_by_step("".join(lines)))
    if ninja.returncode and not any(each.failed for each in printed.values()):
        raise BuildFailed("ninja could not run the build", detail="".join(lines[-20:]))
    return printed


def _by_step(output: str) -> Iterator[tuple[Path, Printed]]:
    for block in output.split(_STEP_DONE)[1:]:
        label, *lines = block.splitlines()
        lines = [line for line in lines if not line.startswith("ninja: ")]
        failed = bool(lines) and lines[0].startswith("FAILED: ")
        if lines:
            yield Path(label), Printed("\n".join(lines[2:] if failed else lines), failed)


def dependencies(step: Step) -> list[str]:
    """The files that a step last compiled, from its depfile."""
    try:
        with open(step.depfile, "rb", buffering=0) as file:
            text = os.fsdecode(file.read())
    except FileNotFoundError:
        return []
    listed = text.replace("\\\n", " ").partition(": ")[2].partition("\n")[0]
    words = listed.replace("\\ ", "\0").replace("\\#", "#").replace("$$", "$").split(" ")
    found = list(filter(None, words))
    return [word.replace("\0", " ") for word in found] if "\\ " in listed else found


def compile_commands(steps: Sequence[Step], folder: Path) -> list[dict[str, object]]:
    return [
        {
            "directory": str(folder),
            "file": str(step.inputs[0]),
            "output": str(step.output),
            "arguments": step.command,
        }
        for step in steps
        if step.compiles
    ]


def _value(text: str) -> str:
    if "\n" in text or "\r" in text or "\0" in text:
        raise BadInput(f"a path or flag holds a line break: {text[:200]!r}", "take it out")
    return text.replace("$", "$$")


def _path(path: Path) -> str:
    return _value(str(path)).replace(" ", "$ ").replace(":", "$:").replace("|", "${bar}")
