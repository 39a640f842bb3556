"""The build of kernel programs, from the command line down."""

import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from crosskern.build import opencl
from crosskern.elf import newest_version, read_elf_file
from crosskern.pipeline import building
from crosskern.places import BUNDLED
from crosskern.project import Project

BUNDLED_BOARDS = sorted(path.stem for path in (BUNDLED / "boards").glob("*.toml"))


def test_builds_for_an_rk3288_and_shows_how_to_go_on(project):
    ran = project.invoke("build", "--board", "rk3288", "--program", "vector_add")
    assert "--at" in ran.output.splitlines()[-1]
    folder = project.root / "build/rk3288/vector_add"
    elf = read_elf_file(folder / "vector_add", symbols=True)
    assert (elf.description, elf.interpreter) == (
        "32-bit arm, hard-float",
        "/lib/ld-linux-armhf.so.3",
    )
    assert (elf.rpath, elf.runpath) == ("$ORIGIN/lib", None)
    assert "libOpenCL.so.1" in elf.needed and "libOpenCL.so.1" not in elf.versions_needed
    assert (2, 4) <= newest_version(symbol.version for symbol in elf.imports) <= (2, 19)
    versions = {opencl.introduced()[s.name] for s in elf.imports if s.name in opencl.introduced()}
    assert "1.0" in versions and versions <= {"1.0", "1.1"}

    shared = read_elf_file(folder / "libvector_add.so", symbols=True)
    exported = {symbol.name for symbol in shared.exports}
    assert "vector_add_run" in exported and all(n.startswith("vector_add_") for n in exported)
    assert (folder / "libvector_add.a").read_bytes().startswith(b"!<arch>")
    assert "vector_add_open" in (folder / "vector_add.h").read_text()
    assert not list(folder.rglob("libOpenCL*"))

    commands = json.loads((folder.parent / "compile_commands.json").read_text())
    entry = next(each for each in commands if each["file"].endswith("vector_add_main.c"))
    subprocess.run(entry["arguments"], cwd=entry["directory"], check=True)


def test_an_address_ends_the_hint_and_json_stays_clean(project):
    ran = project.invoke("build", "--board", "local", "--program", "vector_add", "--json")
    (record,) = ran.records
    assert (record["task"], record["ok"], record["rebuilt"]) == ("build", True, True)
    assert "--at" not in ran.stderr


def test_a_build_with_no_change_runs_no_tool_and_imports_nothing_heavy(project, builds):
    builds.copy_bundled("vector_add")
    project.write("host_src/hello/main.c", "int main(void) { return 0; }")
    project.invoke("build", "--board", "local")
    ran = project.invoke("build", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert ran.stdout.count("up to date") == 2
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "crosskern.build.engine" in imported
    assert not imported & {"jinja2", "elftools", "numpy", "fabric", "rich", "crosskern.build.ninja"}


def test_render_compiles_nothing(project):
    project.invoke("render", "--board", "rk3288", "--program", "equalize")
    names = {path.name for path in (project.root / "build/rk3288/equalize").iterdir()}
    assert {"equalize.h", "equalize_main.c"} <= names and "equalize" not in names


@pytest.mark.slow
@pytest.mark.parametrize("board", BUNDLED_BOARDS)
def test_every_bundled_profile_builds_for_each_of_its_apis(builds, board):
    profile = Project(builds.root).board(board)
    for position, api in enumerate(profile.apis):
        built = builds.build(board, "vector_add", api=api)
        elf = read_elf_file(built.executable)
        assert (elf.machine, built.api) == (profile.arch, api)
        assert {"opencl": "libOpenCL.so.1", "cuda": "libcuda.so.1"}[api] in elf.needed
        assert built.executable.parent.name == ("vector_add" + f".{api}" * bool(position))


@pytest.mark.slow
def test_an_application_links_two_libraries(project, builds):
    project.write(
        "app.c",
        """
        #include <stdio.h>
        #include "equalize.h"
        #include "vector_add.h"
        int main(void) { printf("%d", vector_add_defaults().n + equalize_defaults().width); }
        """,
    )
    folders = [builds.build("local", n).executable.parent for n in ("vector_add", "equalize")]
    archives = [folder / f"lib{folder.name}.a" for folder in folders]
    command = ["gcc", "app.c", *(f"-I{f}" for f in folders), *archives, "-l:libOpenCL.so.1"]
    subprocess.run(command, cwd=project.root, check=True)
    assert subprocess.check_output([project.root / "a.out"]) == b"0"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("[64, 128, 256]", "[512]", "allows 256"),
        ('"c", "n"]', '"c"]', "takes 4 arguments"),
    ],
)
def test_a_manifest_that_cannot_run_is_refused_before_compiling(builds, old, new, words):
    manifest = builds.copy_bundled("vector_add") / "program.toml"
    manifest.write_text(manifest.read_text().replace(old, new))
    error = builds.error("rk3288", "vector_add", code=2)
    assert words in error.message and "program.toml:" in error.where
    assert not list(builds.root.rglob("*.o"))


def test_missing_opencl_headers_give_the_install_command(builds, monkeypatch, tmp_path):
    monkeypatch.setenv(opencl.ONLY_THESE, str(tmp_path))
    assert "apt-get install opencl-c-headers" in builds.error("local", "vector_add", code=2).hint


def test_one_broken_program_does_not_stop_the_others(project):
    project.write("host_src/bad/main.c", "int main(void) {\n  return missing;\n}")
    project.write("host_src/good/main.c", "int main(void) { return 0; }")
    ran = project.invoke("build", "--board", "local", "--json", code=3)
    bad, good = ran.records
    assert bad["error"].startswith("host_src/bad/main.c:2: ") and good["ok"]


def test_threads_and_processes_take_turns(project, builds):
    builds.copy_bundled("vector_add")
    others = [project.start("build", "--board", "local") for _ in range(2)]
    with ThreadPoolExecutor() as pool:
        ours = list(pool.map(lambda _: builds.build("local", "vector_add"), range(3)))
    said = [other.communicate()[0] for other in others]
    assert [other.returncode for other in others] == [0, 0], said
    assert sum(built.rebuilt for built in ours) + "".join(said).count(": built") == 1


def test_equal_boards_of_a_fleet_share_one_build(project, builds):
    builds.copy_bundled("vector_add")
    for number in range(3):
        project.write(f"boards/lab-{number}.toml", f'extends = "rk3288"\nat = "bench-{number}"')
    project.write("boards/lab-x86.toml", 'extends = "local"')
    project.invoke("build", "--board", "lab-*")
    top = project.root / "build"
    assert {path.parents[2].name for path in top.rglob("*.o")} == {"lab-0", "lab-x86"}
    binaries = [(top / f"lab-{n}/vector_add/vector_add").read_bytes() for n in (0, 1, 2, "x86")]
    assert binaries[0] == binaries[1] == binaries[2] != binaries[3]
    assert not any(
        r["rebuilt"] for r in project.invoke("build", "--board", "lab-*", "--json").records
    )


def test_projects_share_the_compiled_runtime(builds):
    builds.build("local", "vector_add")
    names = {path.stem for path in builds.root.rglob("*.o")}
    assert names and all(name.startswith("vector_add_") for name in names)


def test_the_cache_drops_what_has_long_gone_unused(project, builds, monkeypatch, tmp_path):
    monkeypatch.setenv("CROSSKERN_CACHE", str(tmp_path))
    for name, days in (("old", 40), ("recent", 20)):
        folder = project.write(tmp_path / f"build/runtime-{name}/.stamp", "").parent
        os.utime(folder, (time.time() - days * 86400,) * 2)
    project.write("host_src/hello/main.c", "int main(void) { return 0; }")
    builds.build("local", "hello")
    assert [path.name for path in tmp_path.glob("build/runtime-*")] == ["runtime-recent"]


def test_a_tool_needs_only_libc_whatever_the_profile_chooses(builds):
    board = builds.board("broken", kind="gcc", prefix="no-such-")
    elf = read_elf_file(building.tool(builds.target(board), "probe"))
    assert elf.machine == "arm" and set(elf.needed) <= {"libc.so.6", "libdl.so.2"}


def test_gcc_builds_where_zig_is_not_installed(project):
    hide = "import sys\nsys.modules['ziglang'] = None\nfrom crosskern.tasks import ns\n"
    project.write("tasks.py", hide)
    project.write("host_src/hello/main.c", "int main(void) { return 0; }")
    assert "gcc builds for local" in project.invoke("build", "--board", "local").stderr
    assert b"GCC: (" in (project.root / "build/local/hello/hello").read_bytes()


def test_the_list_of_opencl_functions_matches_the_headers():
    def declared(version):
        command = ["gcc", "-E", f"-DCL_TARGET_OPENCL_VERSION={version}", "-xc", "-"]
        text = subprocess.check_output(command, input="#include <CL/cl.h>", text=True)
        return {word.partition("(")[0] for word in text.split() if word[:2] == "cl" and "(" in word}

    for version in ("1.1", "1.2", "2.0", "2.1", "2.2", "3.0"):
        listed = {n for n, v in opencl.introduced().items() if v <= version and "GL" not in n}
        assert listed == {n for n in declared(version.replace(".", "") + "0") if n[2].isupper()}
