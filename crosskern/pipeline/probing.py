"""List a board's devices, and what has changed since they were last listed."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec.structs import replace

from crosskern.doctor.inventory import Probe, changes, inventory, lasting_values
from crosskern.doctor.rules import board
from crosskern.doctor.rules.wording import refuse
from crosskern.errors import BadInput
from crosskern.pipeline.examining import examine, request_for
from crosskern.pipeline.target import Target
from crosskern.places import shown, write_if_changed

FORMAT = 1


class _Remembered(msgspec.Struct):
    format: int
    values: dict[str, str] = {}


def probe(
    target: Target, *, env: Mapping[str, str] = {}, seconds: float = 0, search: bool = False
) -> Probe:
    request = request_for(target, env=env, seconds=seconds, search=search)
    profile = replace(request.profile, any_api=not target.api)
    case = examine(target, replace(request, profile=profile, depth="drivers"))
    refuse(board.tool(case))
    found = inventory(case)
    # Another API or other variables give another listing, which is no change on the board.
    key = ascii((target.address, target.api, sorted(env.items()), search))
    path = target.project.private_folder / "probes" / hashlib.sha256(key.encode()).hexdigest()[:16]
    before, now = _last_values(path), lasting_values(found)
    write_if_changed(path, msgspec.json.encode(_Remembered(FORMAT, now)))
    return replace(found, changes=tuple(changes(before, now)) if before else ())


def _last_values(path: Path) -> dict[str, str]:
    try:
        remembered = msgspec.json.decode(path.read_bytes(), type=_Remembered)
    except (OSError, msgspec.DecodeError):
        return {}
    if remembered.format > FORMAT:
        raise BadInput(
            f"the last probe was stored in format {remembered.format}, by a newer crosskern",
            f"upgrade crosskern, or delete {shown(path)}",
        )
    return remembered.values
