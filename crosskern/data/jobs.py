"""Jobs from what users give: arrays, lists, numbers, files and globs of files."""

import glob
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from math import prod
from pathlib import Path

from crosskern.data.arrays import Source, as_numbers, exact
from crosskern.data.files import open_file
from crosskern.data.raw import open_dimensions, open_raw
from crosskern.errors import BadInput, suggest
from crosskern.places import shown
from crosskern.program.binding import bind, read_settings
from crosskern.program.expression import Call, names
from crosskern.program.job import Job, Values
from crosskern.program.limits import INT_MAX
from crosskern.program.manifest import Buffer, Manifest

# Sees a job's dimensions and params before its data are read, and raises to refuse them.
Admit = Callable[[Values], object]


def make_job(manifest: Manifest, given: Mapping[str, object], admit: Admit | None = None) -> Job:
    """`given` has inputs and constants (arrays, lists or files' paths), params and dimensions."""
    buffers = {buffer.name: buffer for buffer in (*manifest.inputs, *manifest.constants)}
    known = [*buffers, *manifest.params, *manifest.dimensions]
    for name in given:
        if name not in known:
            raise BadInput(f"there is no input, param or dimension '{name}'", suggest(name, known))
    data = {name: given.get(name, buffer.value) for name, buffer in buffers.items()}
    for name, content in data.items():
        if content is None:
            raise BadInput(
                f"the input '{name}' is missing",
                f"give it, as in --input {name}=FILE",
                where=buffers[name].where,
            )
    settings = {name: value for name, value in given.items() if name not in buffers}
    sources = _open_all(manifest, data, settings)
    values = bind(manifest, {name: source.shape for name, source in sources.items()}, settings)
    if admit:
        admit(values)
    arrays = {}
    for name, source in sources.items():
        with _about(data[name], "" if name in given else buffers[name].where):
            arrays[name] = exact(source.read(), buffers[name])
    values = bind(manifest, {name: array.shape for name, array in arrays.items()}, settings)
    overridden = frozenset(buffer.name for buffer in manifest.constants if buffer.name in given)
    return Job(arrays, values, overridden)


def _open_all(
    manifest: Manifest, data: Mapping[str, object], settings: dict[str, object]
) -> dict[str, Source]:
    """Raw files come last, as they need the others' dimensions. They may add to `settings`."""
    values = read_settings(manifest, settings)
    sources: dict[str, Source] = {}
    raw: dict[str, Path] = {}
    for name, content in data.items():
        buffer = manifest.buffers[name]
        with _about(content):
            if not isinstance(content, str | os.PathLike):
                source: Source | None = _in_memory(content, buffer)
            elif not (source := open_file(Path(content), buffer, values)):
                raw[name] = Path(content)
        if source:
            sources[name] = source
            for axis, size in zip(buffer.shape, source.shape, strict=False):
                if isinstance(axis, str):
                    values.setdefault(axis, size)
    while raw:
        name = min(raw, key=lambda each: len(open_dimensions(manifest.buffers[each], values)))
        deduced = open_dimensions(manifest.buffers[name], values)
        with _about(raw[name]):
            sources[name] = open_raw(raw.pop(name), manifest.buffers[name], values)
        settings.update({dimension: values[dimension] for dimension in deduced})
    for name, source in sources.items():
        if prod(source.shape) > INT_MAX:
            raise BadInput(
                f"'{name}' has the shape {list(source.shape)}: more values than an int can index",
                f"a buffer holds at most {INT_MAX:,} values; work on smaller pieces",
            )
    return {name: sources[name] for name in data}


def _in_memory(content: object, buffer: Buffer) -> Source:
    listed = isinstance(content, list | tuple)
    array = exact(content, buffer) if listed else as_numbers(content, f"'{buffer.name}'")
    if array.ndim == 0:
        array = array.reshape(1)
    return Source(array.shape, lambda: array)


@contextmanager
def _about(content: object, where: str = "") -> Iterator[None]:
    """Make errors name the file that they are about."""
    if isinstance(content, str | os.PathLike):
        where = shown(Path(content))
    try:
        yield
    except BadInput as error:
        error.where = error.where or where
        raise
    except OSError as error:
        raise BadInput(f"cannot read {where}: {error.strerror or error}") from None
    except MemoryError:
        raise BadInput("the data do not fit in this workstation's memory", where=where) from None


class Frames:
    """The jobs of one `run`, read one at a time. `names` has a file's stem for each."""

    def __init__(
        self,
        manifest: Manifest,
        files: dict[str, list[Path]],
        make: Callable[[Mapping[str, object]], Job],
        is_sequence: bool,
    ) -> None:
        self._manifest = manifest
        self._files = files
        self._make = make
        self.is_sequence = is_sequence
        self.paths = max(files.values(), key=len, default=[Path(manifest.path.parent.name)])
        self.names = [path.stem for path in self.paths]

    def __len__(self) -> int:
        return len(self.paths)

    def __iter__(self) -> Iterator[Job]:
        fixed: dict[str, object] = {}
        first: Values = {}
        for index, path in enumerate(self.paths):
            files = {name: paths[index % len(paths)] for name, paths in self._files.items()}
            try:
                job = self._make({**files, **fixed})
            except BadInput as error:
                if index:
                    error.message += f" (frame {index + 1} of {len(self)}, {shown(path)})"
                raise
            first = first or job.values
            if changed := [n for n in self._manifest.dimensions if job.values[n] != first[n]]:
                now, before = (
                    ", ".join(f"{name} = {values[name]}" for name in changed)
                    for values in (job.values, first)
                )
                raise BadInput(
                    f"frame {index + 1} has another size, {now}, than the first, {before}",
                    "all frames of a sequence have one size: narrow the glob",
                    where=shown(path),
                )
            fixed = {n: job.arrays[n] for n, paths in self._files.items() if len(paths) == 1}
            for name in list(fixed):  # a raw file's length may have given these
                axes = (
                    axis for axis in self._manifest.buffers[name].shape if isinstance(axis, Call)
                )
                fixed |= {each: job.values[each] for each in names(*axes)}
            yield job


def jobs_from_files(
    manifest: Manifest,
    inputs: Mapping[str, str | Path],
    settings: Mapping[str, object],
    admit: Admit | None = None,
) -> Frames:
    """A glob is a sequence of frames in natural order; a single file serves every frame."""
    takes = [buffer.name for buffer in (*manifest.inputs, *manifest.constants)]
    for name in inputs:
        if name in manifest.params or name in manifest.dimensions:
            raise BadInput(f"'{name}' is a number, not a file", f"use --set {name}=VALUE")
        if name not in takes:
            raise BadInput(f"there is no input '{name}'", suggest(name, takes))
    for name in settings:
        if name in takes:
            raise BadInput(f"'{name}' is an array, not a number", f"use --input {name}=FILE")
    patterns = {name: os.path.expanduser(pattern) for name, pattern in inputs.items()}
    files = {name: _matches(pattern) for name, pattern in patterns.items()}
    globs = {name: len(files[name]) for name in files if not os.path.isfile(patterns[name])}
    if len(set(globs.values())) > 1:
        counts = " and ".join(f"{count} for '{name}'" for name, count in globs.items())
        raise BadInput(f"the globs match different numbers of files: {counts}")
    return Frames(
        manifest, files, lambda frame: make_job(manifest, {**settings, **frame}, admit), bool(globs)
    )


def _matches(pattern: str) -> list[Path]:
    path = Path(pattern)
    if os.path.isfile(path):
        return [path]
    if os.path.isdir(path):
        raise BadInput(f"{path} is a folder", f"for a sequence give a glob, such as '{path}/*.png'")
    if os.path.exists(path):
        raise BadInput(f"{path} is a pipe or a device", "save the data to a file first")
    if not glob.has_magic(pattern):
        beside = os.listdir(path.parent) if os.access(f"{path.parent}/", os.R_OK) else []
        raise BadInput(f"there is no file {path}", suggest(path.name, beside))
    # frames/*.png also takes FRAME.PNG, as cameras name it.
    suffix = "" if glob.has_magic(path.suffix) else path.suffix
    any_case = "".join(f"[{c.lower()}{c.upper()}]" if c.isalpha() else c for c in suffix)
    found = glob.glob(pattern.removesuffix(suffix) + any_case, recursive=True)
    if not (found := list(filter(os.path.isfile, found))):
        raise BadInput(f"no file matches {pattern}")
    return [Path(name) for name in sorted(found, key=_natural)]


def _natural(name: str) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name
