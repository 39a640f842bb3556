"""Where crosskern keeps things on the workstation, and how it writes them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

BUNDLED = Path(__file__).parent / "bundled"


def cache_folder(*parts: str) -> Path:
    """A folder for what can be made again, shared by all of this user's projects."""
    from platformdirs import user_cache_path

    folder = Path(os.environ.get("CROSSKERN_CACHE") or user_cache_path("crosskern"), *parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name that becomes `path` in one step if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.urandom(6).hex()}.{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_if_changed(path: Path, content: str | bytes) -> bool:
    """Write whole or not at all, and leave an equal file's time alone so nothing rebuilds."""
    data = content.encode() if isinstance(content, str) else content
    if path.is_file() and path.read_bytes() == data:
        return False
    with replacing(path) as draft:
        draft.write_bytes(data)
    return True


def shown(path: Path) -> str:
    """A path as the user would type it from the current folder."""
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)
