"""Facts as a file that can be sent to someone who has no such board."""

from pathlib import Path

import msgspec

from crosskern.doctor.facts import FORMAT, Facts
from crosskern.errors import BadInput
from crosskern.places import shown, write_if_changed
from crosskern.text import read_text

LARGEST = 32 << 20


class _Saved(msgspec.Struct):
    format: int
    facts: msgspec.Raw


def save_facts(facts: Facts, path: Path) -> None:
    content = msgspec.json.format(msgspec.json.encode({"format": FORMAT, "facts": facts}), indent=1)
    try:
        write_if_changed(path, content + b"\n")
    except OSError as error:
        raise BadInput(f"cannot write {shown(path)}: {error.strerror}") from None


def load_facts(path: Path) -> Facts:
    try:
        saved = msgspec.json.decode(read_text(path, LARGEST), type=_Saved)
        if saved.format > FORMAT:
            raise BadInput(
                f"the facts have format {saved.format}, and this crosskern knows format {FORMAT}",
                "upgrade crosskern",
                where=shown(path),
            )
        return msgspec.json.decode(saved.facts, type=Facts)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(
            f"this is not a whole file of facts: {error}",
            "make one with `invoke doctor --save FILE`",
            where=shown(path),
        ) from None
