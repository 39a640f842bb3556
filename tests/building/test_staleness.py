"""Nothing stale survives, and nothing else is rebuilt."""

import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from crosskern.build import ninja, stamp
from crosskern.places import BUNDLED
from tests.support.toolchains import library, output_of

MAIN = '#include <stdio.h>\n#include "value.h"\nint main(void) { printf("%d", VALUE); }\n'


def rewrite_in_secret(path, old, new):
    """An edit that keeps the file's size and modification time."""
    before = path.stat()
    assert old in path.read_text() and len(old) == len(new)
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def times(folder, pattern="*.o"):
    return {path.name: path.stat().st_mtime_ns for path in folder.rglob(pattern)}


@pytest.fixture
def shown(project, builds):
    project.write("host_src/show/main.c", MAIN)
    project.write("host_src/show/other.c", "int other;")
    project.write("include/value.h", "#define VALUE 1")

    def run(board="local"):
        return output_of(builds.build(board, "show").executable)

    assert run() == "1"
    return run


def test_an_edit_that_keeps_size_and_time_is_seen(project, shown):
    before = times(project.root)
    rewrite_in_secret(project.root / "include/value.h", "1", "2")
    assert shown() == "2"
    assert times(project.root)["other.c.o"] == before["other.c.o"]


def test_an_edit_within_one_tick_of_a_coarse_clock_is_seen(tmp_path, monkeypatch):
    path = tmp_path / "kernel.cl"
    path.write_text("a")
    frozen = stamp.status(path)
    monkeypatch.setattr(stamp, "status", lambda path: frozen)
    entry = (str(path), stamp.mark(str(path), stamp.changed_at(frozen) + 1))
    assert stamp.Checker().holds(entry)
    path.write_text("b")
    assert not stamp.Checker().holds(entry)


def test_a_backup_restored_after_a_failed_build_is_seen(project, builds, shown):
    backup = project.write("backup.h", "#define VALUE 7")
    os.utime(backup, (1, 1))
    project.write("include/value.h", "#define VALUE 3")
    project.write("host_src/show/other.c", "not C")
    builds.error("local", "show")
    assert not (project.root / "build/local/show/show").exists()
    backup.replace(project.root / "include/value.h")
    project.write("host_src/show/other.c", "int other;")
    assert shown() == "7"


def test_a_new_header_that_hides_the_old_one_is_seen(project, shown):
    project.write("host_src/show/value.h", "#define VALUE 4")
    assert shown() == "4"


def test_added_and_removed_sources_are_seen(project, shown):
    source = '#include <stdio.h>\n__attribute__((constructor)) static void f(void) { printf("+"); }'
    extra = project.write("host_src/show/deep/extra.c", source)
    assert shown() == "+1"
    extra.unlink()
    assert shown() == "1"


def test_flags_from_the_profile_and_the_manifest_are_seen(project, builds, shown):
    project.write("include/value.h", "#ifndef VALUE\n#define VALUE 1\n#endif")
    builds.board("local", "local", cflags=["-DVALUE=5"])
    assert shown() == "5"
    (project.root / "boards/local.toml").unlink()
    project.write("host_src/show/program.toml", 'cflags = ["-DVALUE=6"]')
    assert shown() == "6"


@pytest.mark.parametrize("name", ["show", ".debug/show", ".objects/main.c.o", ".stamp"])
@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(b"{")])
def test_a_deleted_or_damaged_output_is_made_again(project, builds, shown, name, harm):
    harm(project.root / "build/local/show" / name)
    assert builds.build("local", "show").rebuilt
    assert shown() == "1"


def test_deleted_compile_commands_come_back(project, shown):
    (project.root / "build/local/compile_commands.json").unlink()
    shown()
    assert "other.c" in (project.root / "build/local/compile_commands.json").read_text()


def test_a_copied_project_builds_its_own_sources(project, builds, shown, tmp_path):
    builds.root = Path(shutil.copytree(project.root, tmp_path / "copy", symlinks=True))
    (builds.root / "include/value.h").write_text("#define VALUE 8")
    assert shown() == "8"
    assert output_of(project.root / "build/local/show/show") == "1"


def test_a_replaced_compiler_is_seen(project, builds, shown):
    project.write("include/value.h", "")
    script = '#!/bin/sh\nexec gcc -DVALUE=2 "$@"\n'
    project.write("tools/my-gcc", script).chmod(0o755)
    board = builds.board("mine", "local", prefix="tools/my-")
    assert shown(board) == "2"
    project.write("tools/my-gcc", script.replace("2", "33"))
    assert shown(board) == "33"


def test_an_edit_during_the_build_is_seen(project, builds, shown, monkeypatch):
    monkeypatch.setenv("CCACHE_DISABLE", "1")
    header = project.root / "include/value.h"
    edit = f"""case "$*" in *main.c.o) echo '#define VALUE 9' > '{header}' ;; esac"""
    project.write("tools/my-gcc", f'#!/bin/sh\ngcc "$@" || exit\n{edit}\n').chmod(0o755)
    board = builds.board("mine", "local", prefix="tools/my-")
    assert (shown(board), shown(board)) == ("1", "9")


def test_a_replaced_library_is_seen(project, shown):
    project.write("include/value.h", "int value(void);\n#define VALUE value()")
    project.write("host_src/show/program.toml", 'libraries = ["value"]')
    for name, value in (("libvalue.a", 2), ("libvalue.a", 3), ("libvalue.so", 4)):
        source = f"int value(void) {{ return {value}; }}"
        os.utime(library(project.root / "host_src/show/lib" / name, source, compiler="gcc"), (1, 1))
        assert shown() == str(value)


def test_a_failed_audit_leaves_no_binary_and_fails_again(project, builds, shown):
    project.write("host_src/show/program.toml", 'ldflags = ["-Wl,-rpath,/opt"]')
    for _ in range(2):
        assert "run path" in builds.error("local", "show").message
        assert not list((project.root / "build/local/show").rglob("show"))


def test_another_crosskern_builds_again(builds, shown, monkeypatch):
    real = stamp.status
    assert not builds.build("local", "show").rebuilt
    monkeypatch.setattr(stamp, "status", lambda p: real(p) + "0" * str(p).endswith("/audit.py"))
    assert builds.build("local", "show").rebuilt


def test_a_kernel_edit_compiles_one_file(builds):
    kernel = builds.copy_bundled("vector_add") / "kernel.cl"
    first = builds.build("local", "vector_add")
    before = times(builds.root)
    rewrite_in_secret(kernel, "a[i] + b[i]", "a[i] - b[i]")
    second = builds.build("local", "vector_add")
    assert [name for name, time in times(builds.root).items() if time != before[name]] == [
        "vector_add_kernels.o"
    ]
    assert first.kernels != second.kernels
    for path in (second.executable, *second.libraries[:2]):
        assert b"a[i] - b[i]" in path.read_bytes()
    assert not builds.build("local", "vector_add").rebuilt


def test_a_kernel_s_headers_are_seen_even_before_they_exist(project, builds):
    kernel = builds.copy_bundled("vector_add") / "kernel.cl"
    kernel.write_text('#include "extra.h"\n' + kernel.read_text())
    builds.build("local", "vector_add")
    for folder, text in (("include", "FIRST"), ("kernels/vector_add", "SECOND")):
        project.write(f"{folder}/extra.h", f"#define {text}")
        assert text.encode() in builds.build("local", "vector_add").executable.read_bytes()


def test_a_new_or_edited_template_is_seen(project, builds):
    builds.build("local", "vector_add")
    text = (BUNDLED / "templates/main.c.j2").read_text()
    marked = (
        text + '\n__attribute__((constructor)) static void f(void) { __builtin_printf("mark 1"); }'
    )
    template = project.write("templates/main.c.j2", marked.encode())
    assert b"mark 1" in builds.build("local", "vector_add").executable.read_bytes()
    rewrite_in_secret(template, "mark 1", "mark 2")
    assert b"mark 2" in builds.build("local", "vector_add").executable.read_bytes()


def test_a_refused_manifest_takes_the_old_binary_away(builds):
    manifest = builds.copy_bundled("vector_add") / "program.toml"
    executable = builds.build("local", "vector_add").executable
    rewrite_in_secret(manifest, '"c", "n"]', '"c"     ]')
    builds.error("local", "vector_add", code=2)
    assert not executable.exists()


def test_depfiles_give_back_any_header_s_name(tmp_path):
    rng = random.Random(2)
    names = ["".join(rng.choices("ab $#é日'(&", k=6)) + f"{n}.h" for n in range(40)]
    for name in names:
        (tmp_path / name).touch()
    source, step = tmp_path / "a.c", ninja.Step(tmp_path / "a b.o", (), ())
    source.write_text("".join(f'#include "{name}"\n' for name in names))
    for compiler in ("gcc", "clang"):
        command = [compiler, "-MD", "-MF", step.depfile, "-c", source, "-o", step.output]
        subprocess.run(command, check=True)
        assert {str(tmp_path / name) for name in names} <= set(ninja.dependencies(step))
