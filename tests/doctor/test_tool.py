"""The probe tool under ASan and UBSan, and what gathering may cost."""

import os
import random
import subprocess
from pathlib import Path

from msgspec.structs import replace

from crosskern.doctor.case import Case
from crosskern.doctor.diagnosis import diagnose
from crosskern.doctor.facts import TIMED_OUT, Node, Profile, Trial
from crosskern.doctor.records import parse_records, read_nodes, read_trials, with_elf
from crosskern.doctor.tool import trial
from crosskern.elf import read_elf_file
from tests.support import mali
from tests.support.doctor import LOADER, faults, only


def obey(tool, orders):
    words = [str(word) for order in orders for word in order]
    done = subprocess.run([tool, "do", *words], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    return list(parse_records(done.stdout))


def test_a_sparse_copy_reads_as_the_whole_file_does(strict_bench):
    bench = strict_bench
    source = "int main(void) { return clGetPlatformIDs(); }"
    paths = [LOADER, mali.blob(), mali.blob("arm"), Path("/bin/ls").resolve()]
    paths += [bench.program("lld", LOADER, "-fuse-ld=lld", source=source, cc="clang")]
    paths += [bench.program("sysv", LOADER, "-Wl,--hash-style=sysv,-rpath,/x", source=source)]
    paths += [bench.program("fixed", LOADER, "-no-pie", source=source)]
    nodes = read_nodes(obey(bench.tool, [("folder", "/"), *(("program", p) for p in paths)]))
    for path in paths:
        node = nodes[os.path.realpath(path)]
        whole = with_elf(Node("file"), read_elf_file(path, symbols=True))
        assert node.elf == whole.elf
        if path.name != "ls":
            assert (node.exports, node.imports) == (whole.exports, whole.imports)
            assert "clGetPlatformIDs" in node.exports + node.imports


def test_damaged_files_never_upset_the_tool_or_the_rules(strict_bench):
    bench, rng = strict_bench, random.Random(4)
    sound = [mali.blob().read_bytes(), mali.blob("arm").read_bytes()]
    for index in range(150):
        data = bytearray(rng.choice(sound))
        dynamic = data.rfind(b"\xf5\xfe\xff\x6f")
        for _ in range(rng.randint(1, 12)):
            at = rng.choice([rng.randrange(600), rng.randrange(6000), dynamic + rng.randrange(300)])
            data[at : at + 4] = rng.choice([b"\xff" * 4, bytes(4), rng.randbytes(4)])
        bench.put(f"libs/libmali{index}.so", bytes(data[: rng.choice([None, rng.randrange(9000)])]))
    case = bench.examine(env={"LD_LIBRARY_PATH": bench.root / "libs"}, depth="loading")
    nodes = [case.view.find(path).node for path in case.view.named("libmali*.so")]
    assert len(nodes) == 150
    assert sum(bool(node.damage) for node in nodes) > 30 < sum(bool(node.elf) for node in nodes)
    assert all(finding.summary for finding in diagnose(case))


def test_a_blob_with_a_malformed_section_table_is_still_a_driver(strict_bench):
    data = bytearray(mali.blob().read_bytes())
    table = int.from_bytes(data[40:48], "little")
    data[table:] = b"\x03" * len(data[table:])
    driver = strict_bench.put("libmali.so.1", bytes(data))
    env = strict_bench.vendors(mali=driver) | {"ASAN_OPTIONS": "detect_leaks=0"}
    assert faults(strict_bench.examine(env=env)) == []


def test_trials_end_whatever_they_do(strict_bench):
    flag = strict_bench.root / "flag"
    scripts = {
        "floods": "exec yes",
        "sleeps": "sleep 600 & echo $!; wait",
        "leaves a child": "sleep 600 & echo $!",
        "reads": "cat; exit 3",
    }
    orders = [("seconds", "1")]
    for name, script in scripts.items():
        orders += trial(name, ("/bin/sh", "-c", script), {})
    orders += [("run", "always"), *trial("later", ("touch", str(flag)), {}), ("run", "if-failed")]
    trials = read_trials(obey(strict_bench.tool, orders))
    assert [trials[name].status for name in scripts] == [TIMED_OUT, TIMED_OUT, 0, 3]
    assert len(trials["floods"].output) < 1 << 20
    assert flag.exists()
    for name in ("sleeps", "leaves a child"):
        state = subprocess.getoutput(f"cat /proc/{int(trials[name].output)}/stat")
        assert "(sleep) S" not in state


def test_four_round_trips_and_no_whole_driver(bench, tmp_path, monkeypatch):
    driver = bench.put("libmali.so.1", mali.blob())
    os.truncate(driver, 40 << 20)
    received, run = [], bench.transport.run

    def counted(*words, **options):
        received.append(done := run(*words, **options))
        return done

    monkeypatch.setattr(bench.transport, "run", counted)
    bench.own = tmp_path / "first visit"
    case = bench.examine(env=bench.vendors(mali=driver), depth="devices")
    assert faults(case) == []
    assert len(received) == 4
    assert sum(len(done.stdout) for done in received) < 2 << 20
    assert [path.name[:6] for path in Path(case.facts.system.folder).glob("[!c]*")] == ["probe-"]


def test_a_damaged_copy_of_the_tool_is_replaced(bench, tmp_path):
    bench.own = tmp_path / "board"
    folder = Path(bench.examine("/bin/sh").facts.system.folder)
    (kept,) = folder.glob("probe-*")
    kept.write_bytes(bytes(100))
    assert faults(bench.examine("/bin/sh")) == []
    assert kept.read_bytes() == bench.tool.read_bytes()


def test_the_disk_is_searched_only_when_asked(strict_bench):
    bench = strict_bench
    library = bench.library("deep/in/here/libone.so")
    program = bench.program("bin/app", library)
    only(bench.examine(program), "library-missing")
    orders = [("folder", "/"), ("program", program), ("search", bench.root)]
    assert read_nodes(obey(bench.tool, orders))[str(library)].elf.soname == "libone.so"


def test_secrets_in_a_drivers_words_or_a_programs_strings_are_not_kept(bench):
    source = '#include <stdlib.h>\nint cuInit(void) { dprintf(2, getenv("API_TOKEN")); }'
    driver = bench.library("libcuda.so.1", source=source)
    source = 'int main(void) { puts("https://me:s3cret@host/libOpenCL.so"); return cuInit(); }'
    program = bench.program("app", driver, "-Wl,-rpath,$ORIGIN", source=source)
    facts = bench.examine(program, env={"API_TOKEN": "s3cret", "MALI_key": "s3cret"}).facts
    assert facts.trials["cuda system"].output == "($API_TOKEN)"
    assert "s3cret" not in repr(facts)


def test_no_cuda_driver_a_stub_and_a_mismatched_one(strict_bench):
    bench = strict_bench
    cuda = Profile(apis=("cuda",))
    facts = bench.examine("", cuda).facts
    files = {path: node for path, node in facts.files.items() if "libcuda" not in path}
    bare = Case(replace(facts, files=files, trials={"cuda system": Trial(1, load_error="absent")}))
    assert "driver version is insufficient" in only(bare, "no-driver")
    bench.library("stubs/libcuda.so.1", source="int cuInit(void) { return 34; }")
    stubbed = bench.examine("", cuda, {"LD_LIBRARY_PATH": bench.root / "stubs"})
    assert "CUDA_ERROR_STUB_LIBRARY (34)" in only(stubbed, "stub-library")
    source = 'int cuInit(void) { return open("/dev/null", 0) ? 803 : 0; }'
    bench.library("compat/libcuda.so.1", source=source)
    case = bench.examine("", cuda, {"LD_LIBRARY_PATH": bench.root / "compat"})
    case = case.with_files({"/dev/nvidiactl": Node("device", mode=0o666)})
    assert "SYSTEM_DRIVER_MISMATCH" in only(case, "interface-mismatch")
