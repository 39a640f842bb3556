"""Say why a compiler failed in a CMake, Meson or make project, ahead of its own words.

python -m crosskern.runner.explain PROJECT BOARD < OUTPUT
"""

import sys
from contextlib import suppress
from pathlib import Path

from crosskern.build.builder import Builder
from crosskern.build.diagnosis import known_fault
from crosskern.errors import BuildFailed, CrosskernError
from crosskern.project import Project
from crosskern.runner.streams import report


def main(folder: str, name: str) -> None:
    output = sys.stdin.buffer.read().decode(errors="replace")
    project = Project(Path(folder))
    with suppress(CrosskernError):  # The compiler's words follow either way.
        builder = Builder(project, project.board(name))
        if fault := known_fault(builder.board, builder.toolchain(), output):
            report(BuildFailed(*fault))


if __name__ == "__main__":
    main(*sys.argv[1:])
