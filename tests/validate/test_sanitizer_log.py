"""Logs as compute-sanitizer 2025.3 wrote them on an H100, for the programs in faulty/."""

import pytest

from crosskern.validate import sanitizer
from crosskern.validate.faults import Digest
from crosskern.validate.launcher import Launch, Placed
from tests.support.faulty import FAULTY, marked_line

BYTE_ATOMIC = """\
Invalid __shared__ atomic of size 4 bytes
    at histogram+0x150 in kernel.cu:9
    by thread (1,0,0) in block (2,0,0)
    Access to 0x407 is misaligned
"""
NO_BOUNDS_CHECK = """\
Invalid __global__ read of size 4 bytes
    at twice+0xc0 in kernel.cl:4
    by thread (36,0,0) in block (1,0,0)
    Access to 0x7f0dea800190 is out of bounds
    and is 1 bytes after the nearest allocation at 0x7f0dea800000 of size 400 bytes
"""
MISSING_BARRIER = """\
Error: Race reported between Write access at reverse+0x140 in kernel.cl:5
    and Read access at reverse+0x150 in kernel.cl:6 [512 hazards]
"""
HOST_POINTER = """\
Invalid __global__ read of size 4 bytes
    at twice(int *)+0x50
    by thread (0,0,0) in block (0,0,0)
    Access to 0x7ffe595ecea0 is out of bounds
    and is 992,315,624,609 bytes after the nearest allocation at 0x7f174ec00000 of size 512 bytes
"""


def log_of(entry, ending="ERROR SUMMARY: 2 errors"):
    lines = f"COMPUTE-SANITIZER\n{entry}\n{entry}\n{ending}".split("\n")
    return "".join(f"========= {line}\n" for line in lines)


@pytest.mark.parametrize(
    ("name", "file", "entry", "code"),
    [
        ("byte_atomic", "kernel.cu", BYTE_ATOMIC, "misaligned-atomic"),
        ("no_bounds_check", "kernel.cl", NO_BOUNDS_CHECK, "no-bounds-check"),
        ("missing_barrier", "kernel.cl", MISSING_BARRIER, "missing-barrier"),
    ],
    ids=["atomic", "bounds", "race"],
)
def test_entries_become_one_finding_on_the_marked_line(name, file, entry, code):
    digest = Digest(sanitizer.NAME, [FAULTY / "kernels" / name / file])
    launch = Launch("step", "program.toml:11", (100,), (128,), (64,))
    for fault in sanitizer.faults(log_of(entry), launch.group):
        digest.add(fault, "case 1", launch, [Placed("src", 0x7F0DEA800000, 400)])
    (finding,) = digest.findings
    assert finding.code == code and finding.evidence[0].endswith(marked_line(name, file))
    assert not sanitizer.gave_up(log_of(entry))


def test_only_an_address_far_from_every_allocation_is_a_host_pointer():
    assert [fault.on_host for fault in sanitizer.faults(log_of(HOST_POINTER))] == [True, True]
    assert not any(fault.on_host for fault in sanitizer.faults(log_of(NO_BOUNDS_CHECK)))


def test_a_log_without_its_summary_proves_nothing():
    assert sanitizer.gave_up("") and sanitizer.gave_up(log_of("", ""))
    assert sanitizer.gave_up(log_of("Error: Device not supported")) == "Device not supported"
    assert not sanitizer.gave_up(log_of("", "ERROR SUMMARY: 0 errors"))
