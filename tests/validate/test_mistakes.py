"""Each classic mistake is caught by `check` or `test`, in words that name it."""

import pytest

from tests.support.cli import UserProject
from tests.support.faulty import add_faulty, marked_line, only_pocl

pytestmark = pytest.mark.slow

# program: the finding's code, its words, and the file whose marked line it must point at
BY_CHECK = {
    "byte_atomic": ("misaligned-atomic", "array of bytes", "kernel.cl"),
    "short_buffer": ("out-of-bounds", "past the end of 'firsts'", "kernel.cl"),
    "no_bounds_check": (
        "no-bounds-check",
        "100 is not a multiple of the work-group 64",
        "kernel.cl",
    ),
    "missing_barrier": ("missing-barrier", "between lines 5 and 6", "kernel.cl"),
    "divergent_barrier": ("divergent-barrier", "only some work-items", "kernel.cl"),
    "lost_updates": ("data-race", "data race on 'counts'", "kernel.cl"),
    "own_host": ("out-of-bounds", "kernel 'fill' writes out of bounds", "main.c"),
    "big_group": ("over-limit", "work-group of 512, and rk3288 allows 256", None),
    "big_local": ("over-limit", "40,960 bytes of local memory, and rk3288 has 32,768", None),
    "unwritten_tail": ("wrong-result", "3 of 103 values differ", None),
}
BY_SANITIZER = {
    "byte_atomic": ("misaligned-atomic", "array of bytes", "kernel.cu"),
    "host_pointer": ("host-pointer", "host pointer", "main.cu"),
    **{name: BY_CHECK[name] for name in ("short_buffer", "no_bounds_check", "missing_barrier")},
}


def assert_named(records, expectations):
    assert {record["program"] for record in records} == set(expectations)
    for record in records:
        code, words, file = expectations[record["program"]]
        finding, *others = [each for each in record["findings"] if each["severity"] == "error"]
        assert not others, (finding, others)
        assert not record["ok"] and finding["code"] == code and words in finding["summary"]
        if file:
            assert finding["evidence"][0] == marked_line(record["program"], file)


def test_check_names_each_mistake_once_with_its_line(project):
    add_faulty(project.root, *BY_CHECK)
    assert_named(project.invoke("check", "--board", "rk3288", "--json", code=1).records, BY_CHECK)


@pytest.mark.gpu
def test_the_sanitizer_names_each_mistake(project):
    add_faulty(project.root, *BY_SANITIZER)
    ran = project.invoke("check", "--board", "x86-nvidia", "--api", "cuda", "--json", code=1)
    assert_named(ran.records, BY_SANITIZER)
    assert all(record["checkers"][-1]["status"] == "failed" for record in ran.records)


def test_cuda_mistakes_that_need_no_gpu_to_be_found(project):
    add_faulty(project.root, "host_pointer", "byte_atomic")
    words = ("check", "--board", "x86-nvidia", "--api", "cuda")
    ran = project.invoke(*words, code=1, env={"CUDA_VISIBLE_DEVICES": ""})
    assert "is handed 'values', a host pointer" in ran.stdout
    assert marked_line("host_pointer", "main.cu") in ran.stdout
    assert marked_line("byte_atomic", "kernel.cu") in ran.stdout
    assert ran.stdout.count("compute-sanitizer: not run: this workstation has no NVIDIA GPU") == 2


@pytest.fixture
def on_pocl(tmp_path):
    project = UserProject(tmp_path)
    project.env |= only_pocl(tmp_path)
    return project


def test_test_catches_stray_writes_unwritten_values_and_wrapped_counters(on_pocl):
    expected = {
        "byte_counters": "wrapped at 8 bits",
        "short_buffer": "past the end of 'firsts'",
        "unwritten_tail": "3 values were never written",
    }
    add_faulty(on_pocl.root, *expected)
    records = on_pocl.invoke("test", "--board", "local", "--json", code=1).records
    assert len(records) == len(expected)
    for record in records:
        assert not record["ok"] and expected[record["program"]] in record["error"]


def test_a_spin_lock_is_stopped_by_the_deadline_and_the_board_works_afterwards(on_pocl):
    add_faulty(on_pocl.root, "spin_lock")
    ran = on_pocl.invoke("check", "--board", "local", "--timeout", "1", code=6)
    assert "step 'histogram' was stopped" in ran.output and "spin on a lock" in ran.output
    assert marked_line("spin_lock") in ran.output
    assert "step 'histogram'" in on_pocl.invoke("test", "--timeout", "3", code=6).output
    on_pocl.invoke("test", "--program", "vector_add", "--case", "1")
