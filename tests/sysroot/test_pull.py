"""Pulling from a folder that stands for a board's root, with real find, stat, ls and tar."""

import os
import random
import shutil
import tarfile
from pathlib import Path

import msgspec
import pytest

from crosskern.errors import BadInput, ProgramFailed
from crosskern.remote.sysroot import links, pull
from crosskern.transport import connect

LIB = "usr/lib/arm-linux-gnueabihf"
SCRIPT = (
    "/* see /usr/share/doc */\n"
    f"GROUP ( /lib/arm-linux-gnueabihf/libc.so.6 /{LIB}/libc_nonshared.a"
    " AS_NEEDED ( /opt/odd/ld.so.3 ) )\n"
)


class Site:
    def __init__(self, folder, transport):
        self.root = folder / "the bóard"
        self.copy = folder / "wörk shop" / "sysroot"
        self.transport = transport

    def put(self, files):
        """A value that starts with "-> " makes a link."""
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            if content.startswith("-> "):
                path.symlink_to(content[3:])
            else:
                path.write_text(content)

    def pull(self, **options):
        return pull(self.transport, self.copy, root=str(self.root), **options)

    def names(self):
        paths = (path for path in self.copy.rglob("*") if path.is_symlink() or path.is_file())
        return {str(path.relative_to(self.copy)) for path in paths}


@pytest.fixture
def tools(tmp_path, monkeypatch):
    """Programs put here come first on the board's PATH."""
    (tmp_path / "tools").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path / 'tools'}:{os.environ['PATH']}")
    return tmp_path / "tools"


@pytest.fixture
def site(tmp_path, tools):
    with connect("local") as transport:
        site = Site(tmp_path, transport)
        site.put(
            {
                "lib": "-> usr/lib",
                f"{LIB}/libc.so.6": "libc",
                f"{LIB}/libc.so": SCRIPT,
                f"{LIB}/libz.so.1.2": "zlib",
                f"{LIB}/libz.so": "-> /lib/arm-linux-gnueabihf/libz.so.1.2",
            }
        )
        yield site


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.fixture(params=["gnu", "busybox", "busybox without stat"])
def any_tools(request, tools):
    if request.param != "gnu":
        for name in ("find", "stat", "ls", "tar", "xargs", "tr"):
            (tools / name).symlink_to(shutil.which("busybox"))
    if request.param.endswith("without stat"):
        (tools / "stat").unlink()
        script(tools / "stat", "exit 127")


def test_pulls_what_a_build_needs_and_nothing_else(site, any_tools):
    wanted = {
        "usr/include/stdio.h": "",
        "usr/include/c++/12/debug/vector": "",
        "usr/include/a b/c -> $(x) *.h": "odd",
        f"{LIB}/crt1.o": "",
        f"{LIB}/pkgconfig/zlib.pc": "",
        f"{LIB}/cmake/x/modules/xConfig.cmake": "",
        f"{LIB}/libblas.so": "-> /etc/alternatives/libblas.so",
        "etc/alternatives/libblas.so": "-> /opt/blas/libblas.so.3",
        "opt/blas/libblas.so.3": "blas",
        "opt/vc/lib/libvc.so": "",
        f"{LIB}/libsecret.so": "-> /etc/shadow",
    }
    unwanted = ["etc/shadow", "usr/lib/firmware/x.so", "usr/lib/app/data.pak", "usr/include/a\nb.h"]
    site.put(wanted | dict.fromkeys(unwanted, "") | {"etc/ld.so.conf": "# /etc\n/opt/vc/lib\n"})
    os.link(site.root / LIB / "libz.so.1.2", site.root / LIB / "libtwin.so")
    pulled = site.pull()
    base = {"lib", *(f"{LIB}/lib{n}" for n in ("c.so.6", "c.so", "z.so.1.2", "z.so", "twin.so"))}
    assert site.names() == base | set(wanted)
    assert pulled.files == len(site.names())
    for name, content in {"libblas.so": "blas", "libz.so": "zlib", "libtwin.so": "zlib"}.items():
        assert (site.copy / LIB / name).read_text() == content
    assert (site.copy / LIB / "libc.so").read_text() == (
        "/* see /usr/share/doc */\n"
        "GROUP ( libc.so.6 libc_nonshared.a AS_NEEDED ( ../../../opt/odd/ld.so.3 ) )\n"
    )
    assert site.pull().fetched == 0


def test_later_fetches_only_what_changed(site, any_tools):
    site.put({"usr/include/old/gone.h": "", "usr/include/kind/x.h": ""})
    site.pull()
    untouched = (site.copy / LIB / "libc.so.6").stat()
    site.put({f"{LIB}/libz.so.1.2": "zlib 2", "usr/include/new/x.h": "new"})
    for folder in ("old", "kind"):
        shutil.rmtree(site.root / "usr/include" / folder)
    site.put({"usr/include/kind": "-> new"})
    pulled = site.pull()
    assert (pulled.fetched, pulled.removed) == (3, 2)
    assert (site.copy / LIB / "libz.so").read_text() == "zlib 2"
    assert (site.copy / "usr/include/kind/x.h").read_text() == "new"
    assert not (site.copy / "usr/include/old").exists()
    assert (site.copy / LIB / "libc.so.6").stat().st_ino == untouched.st_ino


def test_sees_a_change_that_keeps_size_and_time(site):
    site.pull()
    library = site.root / LIB / "libz.so.1.2"
    before = library.stat()
    while library.stat().st_ctime_ns == before.st_ctime_ns:
        library.write_text("ZLIB")
        os.utime(library, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert site.pull().fetched == 1
    assert (site.copy / LIB / "libz.so").read_text() == "ZLIB"


def test_restores_a_copy_that_was_damaged_and_keeps_the_users_own_files(site):
    site.pull()
    (site.copy / LIB / "libc.so.6").unlink()
    (site.copy / LIB / "libz.so.1.2").write_text("oops!")
    (site.copy / LIB / "libmine.so").write_text("mine")
    assert site.pull().fetched == 2
    assert (site.copy / LIB / "libz.so").read_text() == "zlib"
    assert (site.copy / LIB / "libmine.so").read_text() == "mine"
    shutil.rmtree(site.copy)
    assert site.pull().fetched == 5


def test_folders_and_skips_are_remembered_until_given_anew(site):
    site.put({"opt/sdk/lib/libsdk.so": "", "usr/lib/big/libbig.so": ""})
    first = site.pull(folders=["/opt/sdk/", "/opt/typo"], skip=["libz*", "/usr/lib/big/"])
    assert first.empty_folders == ["/opt/typo"]
    site.pull()
    assert site.names() == {"lib", f"{LIB}/libc.so", f"{LIB}/libc.so.6", "opt/sdk/lib/libsdk.so"}
    again = site.pull(folders=[""], skip=[""])
    assert (again.fetched, again.removed) == (3, 1)


@pytest.mark.parametrize("options", [{"folders": ["opt"]}, {"folders": ["/"]}, {"skip": ["a/b"]}])
def test_refuses_flags_that_cannot_mean_anything(site, options):
    with pytest.raises(BadInput, match="cannot be"):
        site.pull(**options)


def test_a_skip_that_matches_everything_loses_nothing(site):
    site.pull()
    with pytest.raises(ProgramFailed, match="no libraries at all"):
        site.pull(skip=["*"])
    assert site.pull().fetched == 0


def test_an_interrupted_first_pull_is_hidden_and_resumes(site, tools):
    site.put({f"usr/lib/lib{n}.so": "x" * 40_000 for n in range(10)})
    script(tools / "tar", f'{shutil.which("tar")} "$@" | head -c 200000')
    with pytest.raises(ProgramFailed, match="run `sysroot` again"):
        site.pull()
    assert not site.copy.exists()
    (tools / "tar").unlink()
    pulled = site.pull()
    assert pulled.files == len(site.names()) == 15
    assert 0 < pulled.fetched < 15


def test_refuses_a_newer_index_and_survives_a_damaged_one(site):
    site.pull()
    index = site.copy.with_name(".sysroot.index")
    index.write_bytes(b"\xc1 rubbish")
    assert site.pull().fetched == 5
    index.write_bytes(msgspec.msgpack.encode({"format": 2, "entries": 7}))
    with pytest.raises(BadInput, match="newer crosskern"):
        site.pull()


def member(name, kind=tarfile.REGTYPE, link="", size=0):
    info = tarfile.TarInfo(name)
    info.type, info.linkname, info.size = kind, link, size
    return info.tobuf(tarfile.GNU_FORMAT) + bytes(-size % 512 + min(size, 512))


@pytest.mark.parametrize(
    "archive",
    [
        lambda out: member("../../outside/x.so"),
        lambda out: member(f"{out}/x.so"),
        lambda out: member("./lib", tarfile.SYMTYPE, str(out)) + member("./lib/x.so"),
        lambda out: member(f"./{LIB}/libc.so.6", tarfile.LNKTYPE, f"{out}/precious"),
        lambda out: member(f"./{LIB}/libc.so.6", tarfile.SYMTYPE, f"{out}/precious"),
        lambda out: member(f"./{LIB}/libc.so.6", tarfile.FIFOTYPE),
        lambda out: member(f"./{LIB}/libc.so.6", size=1 << 40),
        lambda out: member("././@LongLink", tarfile.GNUTYPE_LONGNAME, size=1 << 40),
        lambda out: b"",
        lambda out: b"no archive" * 100,
    ],
)
def test_a_bad_archive_writes_nothing_outside(site, tools, tmp_path, archive):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "precious").write_text("precious")
    (tmp_path / "bad.tar").write_bytes(archive(outside))
    script(tools / "tar", f"cat '{tmp_path}/bad.tar'")
    with pytest.raises(ProgramFailed, match="archive cannot be used"):
        site.pull()
    assert [(p.name, p.read_text(), p.stat().st_nlink) for p in outside.iterdir()] == [
        ("precious", "precious", 1)
    ]


def test_a_bad_listing_is_not_believed(site, tools):
    names = ["../x.so", "usr/../../x.so", "/x.so", "lib/below-a-link.so", "usr/\x1b[2J.so"]
    lines = "".join(f"1 f 1 0 0 0 1 ./{name}\n" for name in names)
    script(tools / "find", f"{shutil.which('find')} \"$@\" && printf '{lines}'")
    assert site.pull().files == len(site.names()) == 5
    script(tools / "find", "echo 1 f 1 0 0 99999999999999 1 ./usr/lib/libhuge.so")
    with pytest.raises(BadInput, match="there is room for"):
        site.pull()
    assert len(site.names()) == 5


def test_never_writes_through_a_link_that_is_already_there(site, tmp_path):
    (tmp_path / "outside").mkdir()
    site.copy.mkdir(parents=True)
    (site.copy / "usr").symlink_to(tmp_path / "outside")
    site.pull()
    assert list((tmp_path / "outside").iterdir()) == []


@pytest.mark.parametrize("seed", range(5))
def test_random_trees_of_links_stay_inside_and_follow_the_board(site, seed):
    rng = random.Random(seed)
    folders = ["usr/include", "usr/include/a", "usr/include/a/b", "usr/lib"]
    names = [f"{rng.choice(folders)}/n{n}.h" for n in range(25)]
    for _ in range(3):
        for name in rng.sample(names, 15):
            to = rng.choice([*names, *folders, "", "nowhere.h"])
            climbing = "../" * rng.randrange(5, 9) + to
            choices = [f"-> /{to}", f"-> {links.relative(name, to)}", f"-> {climbing}"]
            site.put({name: rng.choice([*choices, str(rng.random()), str(rng.random())])})
        site.pull()
        for name in names:
            real, copied = as_the_board_sees(site.root, name), site.copy / name
            assert Path(os.path.realpath(copied)).is_relative_to(site.copy)
            assert (copied.read_text() if copied.is_file() else None) == real


def as_the_board_sees(root, name):
    for _ in range(40):
        if not (root / name).is_symlink():
            return (root / name).read_text() if (root / name).is_file() else None
        name = os.path.normpath(Path("/", name).parent / os.readlink(root / name)).lstrip("/")
    return None
