"""The ELF reader against pyelftools, which reads the same facts from sections."""

import io
import random
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from crosskern.build.finishing import without_debug_sections
from crosskern.elf import NotElf, newest_version, read_elf, read_elf_file, version_number
from tests.support.toolchains import ARM_GCC, ARM_LIBC, library, output_of

REAL_FILES = [
    Path("/bin/sh"),
    ARM_LIBC / "lib/libm.so.6",
    ARM_LIBC / "lib/ld-linux-armhf.so.3",
    Path("/usr/aarch64-linux-gnu/lib/libgcc_s.so.1"),
]


@pytest.mark.parametrize("path", REAL_FILES, ids=lambda path: path.name)
def test_agrees_with_pyelftools(path):
    elf = read_elf_file(path, symbols=True)
    with path.open("rb") as file:
        peer = ELFFile(file)
        tags = list(peer.get_section_by_name(".dynamic").iter_tags("DT_NEEDED"))
        symbols = peer.get_section_by_name(".dynsym").iter_symbols()
        names = [s.name for s in symbols if s.name and s["st_info"]["bind"] != "STB_LOCAL"]
        needs = peer.get_section_by_name(".gnu.version_r")
        versions = {
            need.name: tuple(each.name for each in group)
            for need, group in (needs.iter_versions() if needs else ())
        }
        assert elf.bits == peer.elfclass
    assert elf.needed == tuple(tag.needed for tag in tags)
    assert [symbol.name for symbol in elf.symbols] == names
    assert elf.versions_needed == versions


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("elf")
    (folder / "versions").write_text("SMALL_1.2 { global: *; };")
    flags = [f"-Wl,--version-script={folder}/versions", "-Wl,-rpath,/a:/b,--enable-new-dtags"]
    source = '#include <stdio.h>\nint greet(void) { return puts("x"); }'
    return library(folder / "libsmall.so.1", source, *flags, "-s")


def test_reads_what_the_loader_needs(small):
    elf = read_elf_file(small, symbols=True)
    assert (elf.description, elf.kind) == ("32-bit arm, hard-float", "library")
    assert (elf.soname, elf.rpath, elf.runpath) == ("libsmall.so.1", None, "/a:/b")
    assert elf.versions_defined == ("SMALL_1.2",)
    symbols = {symbol.name: symbol for symbol in elf.symbols}
    assert (symbols["greet"].defined, symbols["greet"].version) == (True, "SMALL_1.2")
    assert (symbols["puts"].defined, symbols["puts"].version) == (False, "GLIBC_2.4")


def test_needs_no_sections(small):
    whole = read_elf_file(small, symbols=True)
    assert read_elf(io.BytesIO(small.read_bytes()[: whole.loaded_size]), symbols=True) == whole


def test_finds_the_imports_of_a_file_that_exports_nothing(tmp_path):
    source = "int elsewhere(void); int hidden(void) { return elsewhere(); }"
    flags = ["-fvisibility=hidden", "-nostdlib", "-Wl,--hash-style=gnu"]
    elf = read_elf_file(library(tmp_path / "libq.so", source, *flags), symbols=True)
    assert [symbol.name for symbol in elf.imports] == ["elsewhere"]


@pytest.mark.parametrize(
    ("content", "words"),
    [(b"", "is empty"), (b"libmali.so", "not an ELF file"), (b"\x7fELF\x01\x01", "damaged")],
)
def test_says_what_is_wrong(content, words):
    with pytest.raises(NotElf, match=words):
        read_elf(io.BytesIO(content), "blob")


def test_damage_raises_one_kind_of_error(small):
    rng, data = random.Random(1), small.read_bytes()
    refused = 0
    for _ in range(1500):
        damaged = bytearray(data[: rng.choice([len(data), rng.randrange(len(data))])])
        for _ in range(rng.randrange(1, 12) if damaged else 0):
            at = rng.randrange(min(len(damaged), rng.choice([64, 1100, 5000])))
            damaged[at] = rng.choice([0, 255, rng.randrange(256)])
        refused += 1
        with suppress(NotElf):
            read_elf(io.BytesIO(damaged), symbols=True)
            refused -= 1
    assert 100 < refused < 1400


def test_versions_compare_as_numbers():
    assert newest_version(["GLIBC_2.9", "GLIBC_2.17", "GLIBC_PRIVATE", "GLIBCXX_3.4"]) == (2, 17)
    assert version_number("GLIBC_PRIVATE") == ()


@pytest.mark.parametrize("compiler", ["gcc", ARM_GCC])
def test_a_program_without_its_debug_sections_is_the_same_program(tmp_path, compiler):
    full, small = tmp_path / "full", tmp_path / "small"
    source = '#include <stdio.h>\nint main(void) { puts("whole"); }'
    subprocess.run([compiler, "-g3", "-xc", "-", "-o", full], input=source, text=True, check=True)
    small.write_bytes(without_debug_sections(full))
    small.chmod(0o755)
    assert output_of(small) == "whole\n"
    assert read_elf_file(small, symbols=True) == read_elf_file(full, symbols=True)
    assert small.stat().st_size < full.stat().st_size - 10_000
    listing = subprocess.run(["readelf", "-aW", small], capture_output=True, text=True)
    assert not listing.stderr and " main" in listing.stdout and ".debug_" not in listing.stdout
