"""Compare each step's arguments with its kernel's signature."""

import re
from collections.abc import Iterator

from crosskern.board import Api
from crosskern.errors import BadInput, suggest
from crosskern.findings import Finding
from crosskern.places import shown
from crosskern.program.element import INT
from crosskern.program.expression import show
from crosskern.program.kinds import KernelProgram
from crosskern.program.manifest import (
    Argument,
    BufferArgument,
    IntArgument,
    LocalArgument,
    Manifest,
    ParamArgument,
    Step,
)
from crosskern.program.signature import Parameter, Signature, definitions, kernel_signatures
from crosskern.text import read_text

MOST_KERNEL_BYTES = 4 << 20
_REORDER = "put 'args' in the kernel's order"


def check_signatures(program: KernelProgram, api: Api) -> None:
    """Refuse a step that no driver could run rightly."""
    for finding in signature_findings(program, api):
        if finding.severity == "error":
            raise BadInput(finding.summary, finding.fix, where=finding.evidence[0])


def signature_findings(program: KernelProgram, api: Api) -> list[Finding]:
    """The evidence of each starts with the `file:line` to mend."""
    path = program.kernel_file(api)
    assert path
    text = read_text(path, MOST_KERNEL_BYTES)
    signatures = kernel_signatures(text)
    # Only the compiler knows of kernels that come from a header or a macro.
    may_hide = re.search(r'#\s*include\s*"|##', text)
    findings = list(_overridden(program.manifest, text, shown(path)))
    for step in program.manifest.launches(api):
        if signature := signatures.get(step.kernel):
            place = f"{shown(path)}:{signature.line}"
            findings += _compare(program.manifest, step, signature, api, place)
        elif not may_hide and not re.search(rf"\b{step.kernel}\s*[(,)]", text):
            summary = f"{shown(path)} has no kernel '{step.kernel}'"
            fix = suggest(step.kernel, signatures)
            findings.append(Finding("unknown-kernel", "error", summary, (step.where,), fix))
    return findings


def swapped_arguments(program: KernelProgram, api: Api) -> list[Finding]:
    """Names given in one another's places. That may be meant, so tell only after a failure."""
    path = program.kernel_file(api)
    assert path
    signatures = kernel_signatures(read_text(path, MOST_KERNEL_BYTES))
    steps = list(program.manifest.launches(api))
    findings = []
    for step in steps:
        signature = signatures.get(step.kernel)
        # A kernel that runs twice often swaps its buffers or its axes on purpose.
        if not signature or sum(other.kernel == step.kernel for other in steps) > 1:
            continue
        given = [_name(arg) for arg in step.args if not isinstance(arg, LocalArgument)]
        taken = [each.name for each in signature.parameters or () if each.space != "local"]
        pairs = [(a, b) for a, b in zip(given, taken, strict=False) if a != b]
        if crossed := [(a, b) for a, b in pairs if a in taken and b in given]:
            told = " and ".join(f"'{a}' as its '{b}'" for a, b in crossed)
            evidence = (step.where, f"{shown(path)}:{signature.line}")
            summary = f"kernel '{step.kernel}' is given {told}"
            findings.append(Finding("argument-order", "warning", summary, evidence, _REORDER))
    return findings


def _name(argument: BufferArgument | ParamArgument | IntArgument) -> str:
    return show(argument.value) if isinstance(argument, IntArgument) else argument.name


def _overridden(manifest: Manifest, text: str, file: str) -> Iterator[Finding]:
    """The kernel would keep its own number while the launch follows the tune value."""
    for each in definitions(text):
        choices = manifest.tune.get(each.name, ())
        if not each.conditions and any(str(choice) != each.value for choice in choices):
            yield Finding(
                "tune-redefined",
                "error",
                f"the kernel defines {each.name} itself, so the values in [tune] never reach it",
                (f"{file}:{each.line}",),
                f"remove the line, or put it between #ifndef {each.name} and #endif",
            )


def _compare(
    manifest: Manifest, step: Step, signature: Signature, api: Api, place: str
) -> Iterator[Finding]:
    parameters, args = signature.parameters, step.args
    if parameters is None:
        return
    if api == "cuda" and not any(parameter.space == "local" for parameter in parameters):
        args = tuple(arg for arg in args if not isinstance(arg, LocalArgument))
    evidence = (step.where, place)
    if len(args) != len(parameters):
        takes = f"kernel '{step.kernel}' ({place}) takes {len(parameters)} arguments"
        fix = "its parameters are: " + ", ".join(parameter.name for parameter in parameters)
        summary = f"{takes}, and the step gives {len(args)}"
        yield Finding("argument-count", "error", summary, evidence, fix)
        return
    for argument, parameter in zip(args, parameters, strict=True):
        given, fits, exact = _fit(manifest, argument, parameter, api)
        if not (fits and exact):
            star = (
                "" if parameter.space in ("value", "image") else f" * in {parameter.space} memory"
            )
            yield Finding(
                "argument-type",
                "warning" if fits else "error",
                f"kernel '{step.kernel}' ({place}) takes '{parameter.name}' as "
                f"{parameter.type}{star}, and the step gives {given}",
                evidence,
                f"{_REORDER}, and give both the same type",
            )


def _fit(
    manifest: Manifest, argument: Argument, parameter: Parameter, api: Api
) -> tuple[str, bool, bool]:
    """The argument in words, whether it can work, and whether it surely means the same."""
    wanted = parameter.element
    opaque = wanted is None and parameter.space == "value"  # a typedef may hide a pointer
    if isinstance(argument, LocalArgument):
        return "local memory", opaque or parameter.space == "local", True
    if isinstance(argument, BufferArgument):
        buffer = manifest.buffers[argument.name]
        spaces = ["global", "constant"] if not buffer.image or api == "cuda" else []
        fits = opaque or parameter.space in (*spaces, "image" if buffer.image else "")
        # Reading bytes as wider words is usual; reading floats as integers seldom is.
        same = wanted is None or wanted.is_float == buffer.element.is_float
        same &= wanted is None or not wanted.is_float or wanted == buffer.element
        kind = "image" if buffer.image else "buffer"
        return f"the {kind} '{buffer.name}', {buffer.type}", fits, same
    if isinstance(argument, IntArgument):
        element, given = INT, f"'{show(argument.value)}', an int"
    else:
        element = manifest.params[argument.name].element
        given = f"the param '{argument.name}', {element.name}"
    alike = wanted is None or (wanted.size, wanted.is_float) == (element.size, element.is_float)
    return given, parameter.space == "value" and parameter.lanes == 1 and alike, True
