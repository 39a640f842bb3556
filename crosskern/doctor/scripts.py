"""The shell scripts of this package."""

from functools import cache
from pathlib import Path


@cache
def script(name: str) -> str:
    return Path(__file__).with_name(name).read_text()
