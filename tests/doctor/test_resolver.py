"""The resolver must agree with the real loaders on random trees of real libraries."""

import os
import random
import re
import subprocess

import pytest
from msgspec.structs import replace

from crosskern.doctor.abi import ABIS
from crosskern.doctor.case import Case
from crosskern.doctor.facts import Mount, Node
from crosskern.doctor.filesystem import View
from crosskern.doctor.loader import read_cache
from crosskern.doctor.resolver import Process

NATIVE = {abi.libc: abi for abi in ABIS if abi.arch == os.uname().machine}
NAMES = [f"libt{index}.so.1" for index in range(5)]
FOLDERS = ["a", "b", "c", "c/d", "e e"]
TREES = int(os.environ.get("CROSSKERN_TREES", 12))


class Forest:
    def __init__(self, bench):
        self.empty = bench.program("empty.o", "-c", source="void _start(void) {}")
        self.alien = bench.library("alien.so", "-nostdlib", cc="arm-linux-gnueabihf-gcc")
        self.dummies = {
            name: self.ld(bench.root / name, "-shared", "-soname", name) for name in NAMES
        }

    def ld(self, path, *flags):
        subprocess.run(["ld", self.empty, "--no-as-needed", *flags, "-o", path], check=True)
        return path

    def folders(self, rng, root, origin):
        def spelt(folder):
            relative = os.path.relpath(root / folder, origin) if origin else ""
            ways = [f"$ORIGIN/{relative}", f"${{ORIGIN}}/{relative}/"] if origin else []
            return rng.choice([f"{root}/{folder}", f"{root}/to-{folder[0]}", f"{root}/no", *ways])

        return ":".join(map(spelt, rng.sample(FOLDERS, rng.randint(1, 4))))

    def link_flags(self, rng, root, origin, least):
        flags = [self.dummies[name] for name in rng.sample(NAMES, rng.randint(least, least + 1))]
        if rng.random() < 0.7:
            tags = rng.choice(["--enable-new-dtags", "--disable-new-dtags"])
            flags += [tags, "-rpath", self.folders(rng, root, origin)]
        return [*flags, "--allow-shlib-undefined"]

    def plant(self, rng, root, loader, subfolders):
        for folder in FOLDERS:
            (root / folder).mkdir(parents=True)
        for letter in "abce":
            (root / f"to-{letter}").symlink_to(rng.choice(FOLDERS))
        for name in NAMES:
            for folder in rng.sample(FOLDERS, rng.randint(2, 4)):
                below = rng.choice(subfolders) if subfolders and rng.random() < 0.1 else ""
                (root / folder / below).mkdir(parents=True, exist_ok=True)
                self.place(rng, root, root / folder / below / name)
        flags = ["-pie", "--dynamic-linker", loader, *self.link_flags(rng, root, root / "a", 2)]
        return self.ld(root / "a/program", *flags)

    def place(self, rng, root, path):
        luck = rng.random()
        if luck < 0.06:
            path.write_bytes(self.alien.read_bytes())
        elif luck < 0.08:
            path.write_text(rng.choice(["", "libt0.so.1.0", "x" * 2000]))
        elif luck < 0.16:
            path.symlink_to(rng.choice(["nothing", path.name]))
        elif luck < 0.22:
            path.symlink_to(root / rng.choice(FOLDERS) / rng.choice(NAMES))
        else:
            soname = rng.choice([path.name] * 8 + NAMES[:1])
            flags = ["-shared", "-soname", soname, *self.link_flags(rng, root, path.parent, 0)]
            self.ld(path, *flags)


def real_answer(libc, program, env):
    """The files in the order of loading, and the missing names; or None if the loader gives up."""
    musl = libc == "musl"
    command = [NATIVE[libc].loader, "--list", program] if musl else [program]
    env = env | {"LD_TRACE_LOADED_OBJECTS": "1"}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    if done.returncode:
        return None
    loaded = re.findall(r"=> (/.*libt.*) \(0x", done.stdout)
    return [*map(os.path.realpath, loaded)], set(re.findall(r"(\S+) => not found", done.stdout))


def our_answer(process):
    unmet = [need for need in process.needs if not need.library]
    if any(need.obstacle or process.musl for need in unmet):
        return None
    return [each.found.real for each in process.libraries[1:]], {need.name for need in unmet}


@pytest.mark.parametrize("libc", ["glibc", "musl"])
def test_random_trees_resolve_as_the_real_loader_does(bench, libc):
    forest = Forest(bench)
    subfolders = bench.examine("/bin/sh", depth="loading").facts.loader.subfolders
    loaded_whole = 0
    for seed in range(TREES):
        rng, root = random.Random(seed), bench.root / f"tree{seed}"
        program = forest.plant(rng, root, NATIVE[libc].loader, subfolders)
        everywhere = {"LD_LIBRARY_PATH": ":".join(f"{root}/{folder}" for folder in FOLDERS)}
        envs = [{}, *({"LD_LIBRARY_PATH": forest.folders(rng, root, None)} for _ in range(6))]
        # Gathering looks only where one environment leads, so the others get a wider look.
        exact, wide = (examine(bench, program, env, libc) for env in (envs[1], everywhere))
        assert our_answer(exact.process) == real_answer(libc, program, envs[1]), seed
        wide = wide.with_files({str(p): Node("link", os.readlink(p)) for p in root.glob("to-*")})
        for env in envs:
            answer = real_answer(libc, program, env)
            assert our_answer(wide.start(env)) == answer, (seed, env)
            loaded_whole += bool(answer and not answer[1])
    assert loaded_whole >= TREES


def examine(bench, program, env, libc):
    case = bench.examine(program, env=env, depth="loading")
    assert case.facts.loader.kind == libc
    return case


@pytest.mark.parametrize("layout", ["old", "compat", "new"])
def test_the_cache_reads_in_each_layout_of_ldconfig(bench, layout):
    names = [bench.library(f"libs/libn{index}.so.{index}", "-lm").name for index in range(3)]
    bench.put("etc/ld.so.conf", "/libs\n")
    subprocess.run(["/sbin/ldconfig", "-r", bench.root, "-X", "-c", layout], check=True)
    cache = bench.root / "etc/ld.so.cache"
    read = read_cache(cache.read_bytes(), NATIVE["glibc"].cache_flags, ())
    assert read == {name: f"/libs/{name}" for name in names}
    assert read_cache(cache.read_bytes(), (0x903,), ()) == {}
    for size in range(0, 80, 7):
        assert not read_cache(cache.read_bytes()[:size], NATIVE["glibc"].cache_flags, ())


def test_a_view_follows_links_as_the_kernel_does(tmp_path):
    rng = random.Random(1)
    parts = ["a", "b", "c", "..", "."]
    for round in range(40):
        root, nodes = tmp_path / str(round) / "x/x/x/x/x/x", {}
        for path in (root / "a", root / "a/a", root / "b", root / "a/b", root / "c", root / "a/c"):
            if path.name == "a":
                path.mkdir(parents=True)
            elif rng.random() < 0.3:
                path.touch()
                nodes[str(path)] = Node("file")
            else:
                target = rng.choice(["", f"{root}/"]) + "/".join(rng.choices(parts, k=2))
                path.symlink_to(target)
                nodes[str(path)] = Node("link", target)
        view = View({}).plus({f"{root}/a/a": Node("folder"), **nodes})
        for _ in range(30):
            path = f"{root}/" + "/".join(rng.choices(parts, k=rng.randint(1, 3)))
            found = view.find(path)
            assert bool(found.node) == os.path.exists(path), path
            assert not found.node or found.real == os.path.realpath(path)


def test_the_latest_mount_over_a_path_counts():
    mounts = [Mount("/data/x"), Mount("/data", noexec=True), Mount("/data/y"), Mount("/", True)]
    view = View({}, mounts)
    assert [view.mount(path).noexec for path in ("/data/x/f", "/data/y/f", "/data2")] == [1, 0, 0]


def test_a_set_id_program_ignores_the_variable(bench):
    library = bench.library("libs/libone.so")
    program = bench.program("program", library)
    facts = bench.examine(program, env={"LD_LIBRARY_PATH": library.parent}, depth="loading").facts
    assert not Case(facts).process.unmet()
    view = View(facts.files).plus({str(program): replace(facts.files[str(program)], mode=0o4755)})
    assert Process(view, facts.loader, str(program), facts.subject.env).unmet()
