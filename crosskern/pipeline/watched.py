"""The files that a program's verdict depends on."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from crosskern.build import stamp
from crosskern.build.kernel_source import kernel_source
from crosskern.errors import CrosskernError
from crosskern.pipeline import building
from crosskern.pipeline.contents import files_to_send
from crosskern.pipeline.target import Target
from crosskern.program.custom import CustomProgram
from crosskern.program.kinds import KernelProgram
from crosskern.project import Program
from crosskern.tuning import winners

# Not editors' swap, lock and backup files, which come and go around a save.
_SOURCE = re.compile(r"[^.#].*\.(toml|cl|cuh?|c|cc|cpp|cxx|h|hh|hpp|inc|py|npy|j2)\Z", re.I)


class Watched:
    """Iterating lists them as they are now. What the files themselves name must be learnt."""

    def __init__(
        self, target: Target, program: Program, inputs: Mapping[str, str], out: Path | None
    ) -> None:
        self._target, self._folder, self._out = target, str(program.folder), str(out)
        self._patterns = [os.path.abspath(os.path.expanduser(each)) for each in inputs.values()]
        self._templates = str(target.project.root / "templates")
        self._tuned = str(winners.path_of(target.project, program.name))
        self._code: set[str] = set()
        self._constants: set[str] = set()
        self._blamed: set[str] = set()
        self.python: Iterable[Path] = ()

    def __iter__(self) -> Iterator[str]:
        yield from (self._tuned, *self._code, *self._constants, *self._blamed)
        yield from map(str, self.python)
        yield from (*self._sources(self._folder), *self._sources(self._templates))
        for pattern in self._patterns:
            yield pattern
            yield from glob.iglob(pattern, recursive=True)

    def only_kernels(self, changed: set[str]) -> bool:
        """Whether the jobs and their expected results are as they were."""
        return changed <= self._code

    def needs_restart(self, changed: set[str]) -> bool:
        """Whether something changed that is built into a kernel program's executable."""
        built_in = {self._tuned, *self._constants}
        return any(path in built_in or path.startswith(self._templates) for path in changed)

    def blame(self, where: str) -> None:
        """The `file:line` of an error may be in a file that nothing else has told of."""
        if os.path.isfile(path := os.path.abspath(where.rpartition(":")[0])):
            self._blamed.add(path)

    def learn(self, program: Program) -> None:
        """What cannot be read for now leaves the last list standing."""
        with suppress(CrosskernError, OSError):
            if isinstance(program, KernelProgram):
                self._learn_kernels(program)
            else:
                self._learn_build(program)

    def _learn_kernels(self, program: KernelProgram) -> None:
        from crosskern.build.kernel_program import files_read

        values = (buffer.value for buffer in program.manifest.constants)
        self._constants = {str(value) for value in values if isinstance(value, Path)}
        source = kernel_source(program, self._target.api_for(program))
        self._code = {os.path.normpath(path) for path in files_read(program, source)}

    def _learn_build(self, program: CustomProgram) -> None:
        """A build that failed has not read everything, so nothing is ever dropped."""
        builder = building.builder(self._target)
        last = stamp.load(builder.folder_for(program, self._target.api_for(program)))
        read = (set(last.inputs) - set(last.tools)) if last else set()
        made = (str(builder.folder), self._out)
        self._code |= {p for p in read - self._code if not (p.startswith(made) or os.path.isdir(p))}
        self._code |= {p for f in program.include_folders for p in glob.glob(f"{f}/*.h")}
        self._code |= set(map(str, program.sources))
        self._code |= set(map(str, files_to_send(program.settings.send, program.folder).values()))

    def _sources(self, top: str) -> Iterator[str]:
        for folder, folders, names in os.walk(top):
            folders[:] = (n for n in folders if n[0] not in "._" and f"{folder}/{n}" != self._out)
            listed = filter(_SOURCE.match, names)
            yield from (
                f"{folder}/{name}"
                for name in listed
                if not (folder == self._out and name.endswith(".npy"))
            )
