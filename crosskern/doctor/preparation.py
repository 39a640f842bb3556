"""The doctor's answer to a deploy. Reading a remembered one must not load the doctor."""

from msgspec import Struct


class Preparation(Struct, frozen=True):
    links: dict[str, str] = {}  # from a name in lib/ to a path on the board
    files: dict[str, bytes] = {}
    env: dict[str, str] = {}  # $RELEASE stands for the release's folder
    notes: tuple[str, ...] = ()
