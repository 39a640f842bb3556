"""Stage faults in a temporary folder, from real ELF files, and examine this machine as a board."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

from crosskern.doctor.case import Case
from crosskern.doctor.diagnosis import diagnose
from crosskern.doctor.facts import Profile
from crosskern.doctor.gathering import Request, gather
from crosskern.places import BUNDLED, cache_folder, replacing
from crosskern.remote import layout

GPU_BOARD = Profile(apis=("opencl",), allow_cpu=False)
LOADER = Path(
    subprocess.check_output(["gcc", "-print-file-name=libOpenCL.so.1"], text=True).strip()
).resolve()


def sanitised_tool():
    sources = sorted((BUNDLED / "host_src/tools/probe").glob("*.[ch]"))
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:16]
    path = cache_folder("tests", "probe") / digest
    if not path.exists():
        flags = ["-g", "-Wall", "-Wextra", "-Werror", "-fsanitize=address,undefined"]
        flags += ["-fno-sanitize-recover=all", "-static-libasan", "-static-libubsan"]
        with replacing(path) as draft:
            units = [source for source in sources if source.suffix == ".c"]
            subprocess.run(["gcc", *flags, *units, "-ldl", "-s", "-o", draft], check=True)
    return path


def faults(case):
    """The errors and warnings, as `severity code`."""
    return [f"{f.severity} {f.code}" for f in diagnose(case) if f.severity != "note"]


def only(case, code, severity="error"):
    """The one finding that there must be, as the user reads it."""
    found = [finding for finding in diagnose(case) if finding.severity != "note"]
    assert [(f.severity, f.code) for f in found] == [(severity, code)], found
    return "\n".join([found[0].summary, *found[0].evidence, found[0].fix])


class Bench:
    def __init__(self, root, transport, tool, own):
        self.root, self.transport, self.tool, self.own = root, transport, tool, own

    def examine(self, binary="", profile=GPU_BOARD, env=(), **options):
        env = {name: str(value) for name, value in dict(env).items()}
        claim = (str(self.own), str(layout.FORMAT), layout.script("layout.sh"))
        request = Request(profile, str(binary), env=env, **options)
        case = Case(gather(self.transport, claim, lambda abi: self.tool, request))
        assert not case.facts.tool_failure, case.facts.tool_failure
        return case

    def put(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            shutil.copy(content, path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        path.chmod(0o755)
        return path

    def link(self, name, target):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        os.symlink(target, path)
        return path

    def program(self, name, *flags, source="int main(void) { return 0; }", cc="gcc"):
        path = self.put(name, b"")
        command = [cc, "-xc", "-", "-xnone", "-w", "-Wl,--no-as-needed", *map(str, flags)]
        subprocess.run([*command, "-o", path], input=source, text=True, check=True)
        return path

    def library(self, name, *flags, source="", soname="", version="", cc="gcc"):
        flags = ("-shared", "-fPIC", f"-Wl,-soname,{soname or Path(name).name}", *flags)
        if version:
            script = self.put(f"{name}.map", f"{version} {{ global: *; }};")
            flags = (*flags, f"-Wl,--version-script={script}")
        return self.program(name, *flags, source=source, cc=cc)

    def vendors(self, **icds):
        """Variables under which the ICD loader sees just these .icd files."""
        (self.root / "vendors").mkdir(exist_ok=True)
        for name, content in icds.items():
            self.put(f"vendors/{name}.icd", content if isinstance(content, str) else f"{content}\n")
        return {"OCL_ICD_VENDORS": f"{self.root}/vendors"}
