import json
import signal
import tomllib

import pytest

from crosskern.tuning.space import Guide, Space
from tests.support.programs import add, edit
from tests.support.ssh import wait_until

MANIFEST = """
    [inputs]
    src = "i32[n]"
    [outputs]
    dst = "i32[n]"
    [tune]
    {}
    [[steps]]
    kernel = "twice"
    args = ["src", "dst", "n", "{}"]
    global = ["n"]
    local = ["GROUP"]
    """
KERNEL = """
    __kernel void twice(volatile __global const int *src, __global int *dst, int n, int mode)
    {
        int i = get_global_id(0);
        if (i >= n || mode == 1) // quick, and leaves the last configuration's right answer
            return;
        if (mode == 2)
            *(volatile __global int *)(size_t)src[0] = 1;
        while (mode == 3 && src[0]) {}
        if (mode == 4 && n == 1) // quick, and wrong only in the second case
            return;
        for (volatile int wait = 0; wait < mode / 10 * 3000; wait++) {}
        dst[i] = 2 * src[i];
    }
    """
REFERENCE = """
    def cases(rng):
        yield {"src": rng.integers(1, 9, 8)}
        yield {"src": [3]}

    def reference(src):
        return {"dst": 2 * src}
    """


def twice(project, tune, mode="MODE", kernel=KERNEL):
    files = {"program.toml": MANIFEST.format(tune, mode), "kernel.cl": kernel}
    return add(project, "twice", files | {"reference.py": REFERENCE})


def statuses(record, name):
    return {each["values"][name]: each["status"] for each in record["tried"]}


@pytest.mark.slow
def test_only_what_validates_wins_and_later_builds_use_it(project):
    twice(project, "GROUP = [4]\n    MODE = [3000, 1, 2, 3, 4, 10]")
    project.invoke("run", "--board", "local")  # PoCL compiles at the first launch, and keeps that
    [current] = project.home.glob(".crosskern/*/*/programs/*/current")
    release = current.read_text()
    [tuned] = project.invoke("tune", "--timeout", 1, "--json").records
    expected = {3000: "fine", 1: "wrong", 2: "crashed", 3: "hung", 4: "wrong", 10: "fine"}
    assert statuses(tuned, "MODE") == expected
    assert current.read_text() == release

    [winner] = tomllib.loads((project.root / "tuned/twice.toml").read_text())["winners"]
    assert (winner["device"], winner["driver"]) == (tuned["device"], tuned["driver"])

    def values_run(*words):
        ran = project.invoke("run", "--out", "out", *words)
        return json.loads((project.root / "out/result.json").read_text())["tune"], ran.stderr

    project.invoke("deploy")
    assert current.read_text() != release
    assert values_run("--deployed")[0] == winner["values"] == {"GROUP": 4, "MODE": 10}
    edit(project, "tuned/twice.toml", winner["driver"], "another driver")
    values, said = values_run()
    assert (values["MODE"], "are not used" in said) == (3000, True)


@pytest.mark.slow
def test_launch_sizes_share_a_build_and_what_cannot_run_is_skipped(project):
    refusal = "#if WIDE == 3\n#error no\n#endif\n"
    twice(project, "GROUP = [4, 8, 100000]\n    WIDE = [1, 3]", "0", refusal + KERNEL)
    cache = project.home / "pocl"
    ran = project.invoke("tune", "--board", "local", "--json", env={"POCL_CACHE_DIR": str(cache)})
    [tuned] = ran.records
    assert len(list(cache.rglob("program.bc"))) == 1
    found = {tuple(each["values"].values()): each["status"] for each in tuned["tried"]}
    assert found[4, 1] == found[8, 1] == "fine"
    assert found[4, 3] == found[8, 3] == "does not compile"
    assert found.get((100000, 1), "cannot run") == "cannot run"
    assert tuned["complete"]


@pytest.mark.slow
def test_an_interrupted_search_goes_on(project):
    twice(project, "GROUP = [4]\n    MODE = [10, 11, 3, 12]")

    def done():
        return sum(path.read_text().count("status") for path in project.root.rglob("*.jsonl"))

    with project.start("tune", "--board", "local", "--timeout", 1000) as first:
        wait_until(lambda: done() == 2, "the third configuration hangs")
        first.send_signal(signal.SIGINT)
        assert "2 configurations are done" in first.communicate()[0]
    assert not (project.root / "tuned").exists()
    [tuned] = project.invoke("tune", "--timeout", 1, "--json").records
    assert (tuned["resumed"], tuned["complete"]) == (2, True)
    assert statuses(tuned, "MODE") == {10: "fine", 11: "fine", 3: "hung", 12: "fine"}


@pytest.mark.slow
def test_a_space_too_large_for_the_budget_is_searched_by_the_guide(project):
    lists = "".join(f"\n    {name} = {list(range(10, 50))}" for name in "ABCD")
    twice(project, f"GROUP = [4]{lists}", "10 + A % 2")
    project.invoke("run", "--board", "local")  # so that no compiler uses up the budget
    [tuned] = project.invoke("tune", "--budget", 3, "--json").records
    assert (tuned["size"], tuned["guided"], tuned["complete"]) == (40**4, True, False)
    assert tuned["best"]


def test_the_guide_homes_in_on_a_valley_and_repeats_nothing():
    space = Space({name: tuple(range(30)) for name in "XYZ"}, ())
    guide, scattered, seen = Guide(space), space.scattered(), {}

    def cost(tune):
        return 1 + sum((value - 21) ** 2 for value in tune.values())

    for _ in range(60):
        tune = guide.propose(lambda each: space.key(each) not in seen) or next(scattered)
        seen[space.key(tune)] = cost(tune)
        guide.tell(tune, cost(tune))
    blind = [cost(tune) for tune, _ in zip(space.scattered(), range(60), strict=False)]
    assert len(seen) == 60
    assert sorted(seen.values())[10] < sorted(blind)[10] / 3
