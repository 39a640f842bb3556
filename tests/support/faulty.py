"""The deliberately faulty programs of tests/validate/faulty, copied into a user's project."""

import shutil
from pathlib import Path

FAULTY = Path(__file__).parents[1] / "validate" / "faulty"


def add_faulty(root, *names):
    for name in names:
        (folder,) = FAULTY.glob(f"*/{name}")
        shutil.copytree(folder, root / folder.relative_to(FAULTY))


def marked_line(name, file="kernel.cl"):
    """`file:line` of the comment that marks a program's mistake."""
    (path,) = FAULTY.glob(f"*/{name}/{file}")
    lines = path.read_text().splitlines()
    number = next(i for i, line in enumerate(lines, 1) if "// the mistake" in line)
    return f"{path.relative_to(FAULTY)}:{number}"


def only_pocl(folder):
    """An environment in which no GPU can be found, so that a hang is staged on the CPU."""
    (folder / "vendors").mkdir()
    shutil.copy("/etc/OpenCL/vendors/pocl.icd", folder / "vendors")
    return {"OCL_ICD_VENDORS": str(folder / "vendors")}
