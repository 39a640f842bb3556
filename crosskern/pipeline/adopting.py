"""Write a project's profile for a live board."""

from pathlib import Path

from msgspec import Struct

from crosskern.board import Board
from crosskern.doctor.adopt import draft_profile, look, matching_profile
from crosskern.errors import BadInput
from crosskern.pipeline.probing import probe
from crosskern.pipeline.target import Target
from crosskern.places import BUNDLED, shown, write_if_changed
from crosskern.project import NAME, Project


class Adopted(Struct, frozen=True):
    board: Board
    path: Path
    text: str
    changed: bool
    kept: Path | None  # the profile that it replaced
    warnings: list[str]


def adopt(target: Target, name: str, *, force: bool = False) -> Adopted:
    """It extends the target's profile if there is one, or else what the device tree names."""
    project = target.project
    name = _checked(name)
    taken = project.board_files.get(name.lower())
    own = taken if taken and taken.parent == project.root / "boards" else None
    if taken and not own and not force:
        raise BadInput(
            f"'{name}' is the name of a bundled profile",
            f"choose another, such as my-{name}, or add --force to hide the bundled one",
        )
    found = probe(target)
    bundled = Project((BUNDLED / "boards").resolve().parent)
    base = matching_profile(found, map(bundled.board, bundled.board_files))
    if target.has_profile and target.board.name.lower() != name.lower():
        base = target.board
    allow_cpu = target.emulated or bool(target.device)
    draft = draft_profile(found, look(target.transport), base, target.address, allow_cpu=allow_cpu)

    path, kept = own or project.root / "boards" / f"{name}.toml", None
    if own and (before := own.read_bytes()) != draft.text.encode():
        if not force:
            raise BadInput(
                f"{shown(own)} exists, and is not what the board gives now",
                "choose another --name, or add --force to replace it and keep a copy",
                detail=_difference(before.decode(errors="replace"), draft.text),
            )
        kept = _unused(own)
        kept.write_bytes(before)
    changed = write_if_changed(path, draft.text)
    project.forget()
    adopted = target.workspace.target(path.stem)
    target.workspace.remember(path.stem, adopted, address=False)
    return Adopted(adopted.board, path, draft.text, changed, kept, draft.warnings)


def _checked(name: str) -> str:
    name = name.strip().removesuffix(".toml")
    if not name:
        raise BadInput("the new profile needs a name", "add --name, as in --name bench-3")
    if not NAME.match(name):
        raise BadInput(f"{name!r} cannot be a board's name", "use letters, digits, _ and -")
    return name


def _unused(profile: Path) -> Path:
    number = 1
    while (copy := profile.with_name(f"{profile.name}.{number}.old")).exists():
        number += 1
    return copy


def _difference(before: str, now: str) -> str:
    from difflib import unified_diff

    lines = unified_diff(before.splitlines(), now.splitlines(), "file", "board", n=0, lineterm="")
    return "\n".join(line for line in lines if not line.startswith("@@"))
