"""Scripts that stand for a compiler with all of its flags, for tools that take only a program."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from string import Template

from crosskern.board import Board
from crosskern.build.machines import triplet
from crosskern.build.toolchain import Language, Toolchain
from crosskern.places import write_if_changed


class _Script(Template):
    delimiter = "@"


def write_script(path: Path, template: str, **words: Sequence[str]) -> Path:
    text = _Script(Path(__file__).with_name(template).read_text())
    write_if_changed(path, text.substitute({k: shlex.join(v) for k, v in words.items()}))
    path.chmod(0o755)
    return path


def write_command(path: Path, command: Sequence[str]) -> Path:
    return write_script(path, "command.sh.in", command=command)


def write_compiler(
    path: Path,
    board: Board,
    toolchain: Toolchain,
    language: Language,
    compile_flags: Sequence[str] = (),
    link_flags: Sequence[str] = (),
    explain: Sequence[str] = ("true",),
) -> Path:
    """After a failure, `explain` reads the compiler's words and speaks ahead of them."""
    return write_script(
        path,
        "compiler.sh.in",
        compiler=(*toolchain.environment, *toolchain.ccache, *toolchain.driver(language)),
        compile_flags=(*compile_flags, *toolchain.compile_flags(language)),
        link_flags=(*link_flags, *toolchain.ldflags),
        explain=explain,
        kind=[toolchain.kind],
        language=[language],
        cpu=[board.cpu.model],
        triplet=[triplet(board)],
    )
