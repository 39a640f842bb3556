"""Start a project, and add to it. Nothing here ever replaces a file."""

import re
from collections.abc import Mapping
from pathlib import Path

from crosskern.build.render import expand
from crosskern.errors import BadInput, suggest
from crosskern.places import BUNDLED, shown
from crosskern.program.agreement import MOST_KERNEL_BYTES
from crosskern.program.drafting import draft_manifest
from crosskern.program.kinds import KERNEL_FILES
from crosskern.program.signature import code_only
from crosskern.project import NAME, Project
from crosskern.text import read_text

FIRST_PROGRAM = "scale"

Files = Mapping[Path, str | bytes]


def init(project: Project) -> tuple[list[Path], list[Path]]:
    """The files written, and those that were there and are kept."""
    wanted: dict[Path, str | bytes] = {
        project.root / "tasks.py": expand(project, "new/tasks.py.j2", {}),
        project.root / ".gitignore": expand(project, "new/gitignore.j2", {}),
    }
    if all(program.bundled for program in project.programs().values()):
        wanted |= _starter(project, FIRST_PROGRAM)
    kept = [path for path in wanted if path.exists() or path.is_symlink()]
    return _create({path: wanted[path] for path in wanted if path not in kept}), kept


def new_program(project: Project, name: str, kernel: Path | None = None) -> list[Path]:
    _require_free(project, name)
    return _create(_drafted(project, name, kernel) if kernel else _starter(project, name))


def copy_program(project: Project, program: str, name: str = "") -> list[Path]:
    source = project.program(program).folder
    _require_free(project, name or source.name)
    folder = project.root / source.parent.name / (name or source.name)
    files = (path for path in source.rglob("*") if "__pycache__" not in path.parts)
    return _create({folder / p.relative_to(source): p.read_bytes() for p in files if p.is_file()})


def copy_board(project: Project, board: str, name: str = "") -> list[Path]:
    source = project.board_files[project.board(board).name.lower()]
    _require_name(name or source.stem)
    return _create({project.root / "boards" / f"{name or source.stem}.toml": source.read_bytes()})


def copy_template(project: Project, template: str) -> list[Path]:
    folder = (BUNDLED / "templates").resolve()
    known = {str(path.relative_to(folder)): path for path in folder.rglob("*.j2")}
    name = template.lower().removeprefix("templates/").removesuffix(".j2") + ".j2"
    if name not in known:
        raise BadInput(f"there is no template '{template}'", suggest(name, known))
    return _create({project.root / "templates" / name: known[name].read_bytes()})


def _starter(project: Project, name: str) -> dict[Path, str | bytes]:
    folder = project.root / "kernels" / name
    files = ("program.toml", "kernel.cl", "reference.py")
    return {folder / file: expand(project, f"new/{file}.j2", {"name": name}) for file in files}


def _drafted(project: Project, name: str, kernel: Path) -> Files:
    text = read_text(kernel, MOST_KERNEL_BYTES)
    file = KERNEL_FILES["cuda" if "__global__" in code_only(text) else "opencl"]
    try:
        draft = draft_manifest(text)
    except BadInput as error:
        error.where = shown(kernel)
        raise
    folder, context = project.root / "kernels" / name, {"draft": draft, "kernel_file": file}
    files = {
        folder / "program.toml": expand(project, "new/draft.toml.j2", context),
        folder / "reference.py": expand(project, "new/draft.py.j2", context),
    }
    return files | {folder / path: content for path, content in _with_headers(kernel, file).items()}


def _with_headers(kernel: Path, name: str) -> dict[Path, str]:
    """The kernel, and the headers that it includes from its own folder or below."""
    root = kernel.parent.resolve()
    found = {Path(name): read_text(kernel, MOST_KERNEL_BYTES)}
    waiting = list(found)
    while waiting:
        including = waiting.pop()
        for header in re.findall(r'^\s*#\s*include\s*"([^"]+)"', found[including], re.MULTILINE):
            path = (root / including.parent / header).resolve()
            if path.is_file() and path.is_relative_to(root) and path.relative_to(root) not in found:
                waiting.append(path.relative_to(root))
                found[waiting[-1]] = read_text(path, MOST_KERNEL_BYTES)
    return found


def _require_name(name: str) -> None:
    if not NAME.match(name):
        raise BadInput(f"'{name}' cannot be a name", "give --name with letters, digits, _ and -")


def _require_free(project: Project, name: str) -> None:
    _require_name(name)
    if (program := project.programs().get(name.lower())) and not program.bundled:
        raise BadInput(f"{shown(program.folder)} is already there", "give another --name")


def _create(files: Files) -> list[Path]:
    for path in files:
        if path.exists():
            raise BadInput(f"{shown(path)} is already there", "give another --name, or remove it")
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
    return list(files)
