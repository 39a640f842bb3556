"""Copies of a run's jobs, so that it can be judged later whatever happens to the input files."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from crosskern.program.job import Job


class Snapshots:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._count = 0
        self._last: Job | None = None

    def add(self, job: Job) -> None:
        for place, (name, array) in enumerate(job.arrays.items()):
            path = self._array(self._count, place)
            if self._last and self._last.arrays[name] is array:
                os.link(self._array(self._count - 1, place), path)
            else:
                np.save(path, array, allow_pickle=False)
        described = [list(job.arrays), job.values, sorted(job.overridden)]
        with (self._folder / "jobs.jsonl").open("a") as lines:
            lines.write(json.dumps(described) + "\n")
        self._count, self._last = self._count + 1, job

    def __iter__(self) -> Iterator[Job]:
        with (self._folder / "jobs.jsonl").open() as lines:
            for index, line in enumerate(lines):
                names, values, overridden = json.loads(line)
                arrays = {n: np.load(self._array(index, place)) for place, n in enumerate(names)}
                yield Job(arrays, values, frozenset(overridden))

    def _array(self, index: int, place: int) -> Path:
        return self._folder / f"{index}.{place}.npy"
