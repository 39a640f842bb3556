"""Mistakes that show in the source, and that a simulator hides or that need a GPU to show."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from crosskern.findings import Finding, Severity
from crosskern.program.agreement import MOST_KERNEL_BYTES
from crosskern.program.signature import code_only
from crosskern.text import read_text
from crosskern.validate.faults import Place

_NARROW = r"\b(?:u?char|u?short|u?int(?:8|16)_t)\b[\s*]*(?:(?:const|restrict|__restrict__)\s+)*"
_CAST_ATOMIC = re.compile(
    r"\batom(?:ic)?_?\w+\s*\(\s*(?:\([\w\s]*\*\s*\)|reinterpret_cast<[\w\s]*\*\s*>)\s*"
    r"(?:\(?\s*&\s*(\w+)\s*\[|\(\s*(\w+)\s*\+)([^,;]{0,200})"
)
_ALIGNED = re.compile(r"~|<<|\*|&|sizeof|^\s*0\s*\]")
_SPIN = re.compile(
    r"\bwhile\s*\([^;{}]{0,40}\b(?:atom(?:ic)?_(?:cmp)?xchg|atomicCAS|atomicExch)\s*\("
    r"[^;{}]{0,200}\)\s*(?:;|\{\s*\})"
)
_LAUNCH = re.compile(
    r"\b(\w+)\s*(?:<[^<>;]{0,100}>\s*)?<<<[^;]{0,300}?>>>\s*\(([^;]{0,1000})\)\s*;"
)
_REACHABLE = re.compile(r"cudaHostRegister|cuMemHostRegister|cudaDevAttrPageableMemoryAccess")
_ALLOCATES = re.compile(
    r"cudaMalloc|cudaHostAlloc|cuMemAlloc|cudaGetSymbolAddress|thrust::|cudaGraphics"
)


def source_findings(paths: Sequence[Path], *, whole_program: bool = False) -> list[Finding]:
    """With `whole_program`, no pointer can come from code that is not in `paths`."""
    codes = {path: code_only(read_text(path, MOST_KERNEL_BYTES)) for path in paths}
    everything = "\n".join(codes.values())
    findings = []
    for path, code in codes.items():
        found = [*_byte_atomics(code), *_spin_locks(code)]
        if not _REACHABLE.search(everything):
            found += _host_pointers(code, whole_program and not _ALLOCATES.search(everything))
        for offset, name, severity, summary, fix in found:
            place = Place(str(path), code.count("\n", 0, offset) + 1)
            evidence = (str(place), f"{place.line} | {place.text}")
            findings.append(Finding(name, severity, summary, evidence, fix))
    return findings


Found = tuple[int, str, Severity, str, str]


def _byte_atomics(code: str) -> Iterator[Found]:
    for call in _CAST_ATOMIC.finditer(code):
        name = call[1] or call[2]
        if re.search(rf"{_NARROW}{name}\b", code) and not _ALIGNED.search(call[3]):
            yield (
                call.start(),
                "misaligned-atomic",
                "warning",
                f"a 32-bit atomic is used on '{name}', an array of bytes or shorts: "
                "the address can be misaligned, and the neighbours change too",
                "atomics change whole aligned words: make the counters an array of 32-bit integers",
            )


def _spin_locks(code: str) -> Iterator[Found]:
    for loop in _SPIN.finditer(code):
        # `do { ... } while (atomic_cmpxchg(...) != old);` retries an update, and waits for nobody.
        if not re.search(r"\(\s*[^,]+,\s*\w*[a-z]\w*\s*,", loop[0].partition("atom")[2], re.I):
            yield (
                loop.start(),
                "spin-lock",
                "warning",
                "work-items spin on a lock: where a group runs in step, its holder never goes on",
                "change the value with one atomic, or split the work into steps",
            )


def _host_pointers(code: str, no_device_memory: bool) -> Iterator[Found]:
    for launch in _LAUNCH.finditer(code):
        # From the start of the enclosing function, whose head is not indented.
        heads = re.finditer(r"(?m)^[A-Za-z_][^;{}\n]*\(", code[: launch.start()])
        body = code[max((head.start() for head in heads), default=0) : launch.start()]
        for argument in map(str.strip, launch[2].split(",")):
            name = argument.lstrip("& ").removesuffix(".data()")
            if name.isidentifier() and _is_on_host(name, argument, body, no_device_memory):
                yield (
                    launch.start(),
                    "host-pointer",
                    "error",
                    f"kernel '{launch[1]}' is handed '{argument}', a host pointer, "
                    "which a GPU cannot follow",
                    "allocate with cudaMalloc and copy with cudaMemcpy, or use cudaMallocManaged",
                )


def _is_on_host(name: str, argument: str, body: str, no_device_memory: bool) -> bool:
    kind = r"[;{}]\s*(?:(?:static|const|unsigned)\s+)*(?!return|else|delete)\w+\s+"
    if argument.startswith("&"):
        return bool(re.search(rf"{kind}{name}\s*[=;]", body))
    if argument.endswith(".data()"):
        return bool(re.search(rf"\bstd::(?:vector|array)<[\w\s:]+(?:,\s*\d+)?>\s*{name}\b", body))
    from_heap = rf"\b{name}\s*=\s*(?:\([^()]*\)|static_cast<[^<>]*>\s*\()?\s*(?:[mc]alloc|new)\b"
    is_pointer = rf"[(,]\s*[\w\s]+(?:\*\s*{name}\b|\s{name}\s*\[)"
    return bool(
        re.search(rf"{kind}{name}\s*\[|{from_heap}", body)
        or (no_device_memory and re.search(is_pointer, body.partition("{")[0]))
    )
