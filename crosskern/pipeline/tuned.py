"""Which saved tune values a build gets, and which the device that turns up gets."""

from crosskern.pipeline.target import Target
from crosskern.places import shown
from crosskern.program.job import Device
from crosskern.program.kinds import KernelProgram
from crosskern.progress import log
from crosskern.tuning import winners
from crosskern.tuning.winners import Winner


def for_build(target: Target, program: KernelProgram) -> dict[str, int]:
    winner = _expected(target, _usable(target, program))
    return _ordered(program, winner)


def for_device(target: Target, program: KernelProgram, device: Device) -> dict[str, int]:
    """The emulator stands in for the board, and so runs what the board would."""
    usable = _usable(target, program)
    expected = _expected(target, usable)
    if expected is None or expected.is_for(device) or target.emulated:
        return _ordered(program, expected)
    own = next((each for each in usable if each.is_for(device)), None)
    if own is None:
        _note(
            target,
            program,
            f"they are for {expected.device} with driver {expected.driver}, "
            f"and this is {device.name} with driver {device.driver}",
        )
    return _ordered(program, own)


def _usable(target: Target, program: KernelProgram) -> list[Winner]:
    api, board, usable = target.api_for(program), target.board, []
    for winner in winners.read(winners.path_of(target.project, program.name)):
        if winner.api != api or board.name.lower() not in map(str.lower, winner.boards):
            continue
        if reason := winners.misfit(program.manifest, board, api, winner.values):
            _note(target, program, reason)
        else:
            usable.append(winner)
    return usable


def _expected(target: Target, usable: list[Winner]) -> Winner | None:
    named = [each for each in usable if target.device.lower() in each.device.lower()]
    return next(reversed(named or usable), None)


def _ordered(program: KernelProgram, winner: Winner | None) -> dict[str, int]:
    return program.manifest.default_tune | (winner.values if winner else {})


def _note(target: Target, program: KernelProgram, reason: str) -> None:
    path = shown(winners.path_of(target.project, program.name))
    note = f"the values in {path} are not used: {reason}; `invoke tune` finds new ones"
    target.keep(("noted", note), lambda: log.warning("%s", note))
