"""Read what the probe tool prints. host_src/tools/probe/record.c writes it."""

import io
import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from crosskern.doctor.facts import Device, Node, Trial
from crosskern.elf import Elf, NotElf, read_elf

Fields = list[bytes]

LONGEST_OUTPUT = 16 << 10
_PAGE = 1 << 14
_ZEROS = bytes(_PAGE)
_LENGTH = re.compile(rb"(\d{1,9}):")
_TELLING_SYMBOL = re.compile(r"cl[A-Z]|cuInit$|(dlopen|ioctl|f?open(at)?(64)?|syscall)$")
_PLAIN_NAME = re.compile(r"[\w./+$-]+")  # not a URL or a command, which may hold a password
_KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}
_DEVICE_TYPES = {4: "GPU", 2: "CPU", 8: "accelerator", 16: "custom"}
_TEXT_KEYS = {"name", "vendor", "version", "driver", "language", "profile"}


def decode(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


def parse_records(data: bytes) -> Iterator[tuple[str, Fields]]:
    """Whole records, up to where the output breaks off."""
    at = 0
    fields: Fields = []
    while length := _LENGTH.match(data, at):
        at = length.end() + int(length[1])
        fields.append(data[length.end() : at])
        if data[at : at + 1] == b"\n":
            yield decode(fields[0]), fields[1:]
            at, fields = at + 1, []


class _SparseFile(io.BytesIO):
    """Reads as zeros wherever no piece was sent."""

    def __init__(self, size: int, pieces: list[tuple[int, bytes]]) -> None:
        self.size, self.at = size, 0
        self.pages: dict[int, bytearray] = defaultdict(lambda: bytearray(_PAGE))
        for start, piece in pieces:
            for page, part, whole in _spans(start, len(piece)):
                self.pages[page][part] = piece[whole]

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.at = offset + (self.size if whence == os.SEEK_END else 0)
        return self.at

    def read(self, size: int | None = -1) -> bytes:
        assert size is not None and size >= 0
        # A damaged header may claim a table of any size; no real one was sent beyond this.
        spans = _spans(self.at, max(0, min(size, self.size - self.at, 4 << 20)))
        return b"".join(self.pages.get(page, _ZEROS)[part] for page, part, _ in spans)


def _spans(start: int, length: int) -> Iterator[tuple[int, slice, slice]]:
    """Each page of a range, with the range's part of the page and the page's part of the range."""
    for page in range(start // _PAGE, -(-(start + length) // _PAGE)):
        first, end = max(start, page * _PAGE), min(start + length, (page + 1) * _PAGE)
        yield (
            page,
            slice(first - page * _PAGE, end - page * _PAGE),
            slice(first - start, end - start),
        )


def read_header(start: bytes) -> Elf | None:
    """What the first page of a file tells."""
    try:
        return read_elf(_SparseFile(1 << 40, [(0, start)]))
    except NotElf:
        return None


def read_nodes(records: list[tuple[str, Fields]]) -> dict[str, Node]:
    nodes: dict[str, Node] = {}
    contents: dict[str, list[tuple[str, Fields]]] = {}
    content: list[tuple[str, Fields]] = []
    for kind, fields in records:
        if kind == "node":
            nodes[decode(fields[0])] = _node(decode(fields[1]), *map(int, fields[2:]))
        elif kind == "text" and (path := decode(fields[0])) in nodes:
            nodes[path] = replace(nodes[path], text=decode(fields[1]))
        elif kind == "content":
            content = contents[decode(fields[0])] = []
        elif kind != "trial":
            content.append((kind, fields))
    return nodes | {path: _with_content(nodes[path], contents[path]) for path in contents}


def _node(
    target: str, mode: int, uid: int, gid: int, size: int, disk: int, inode: int, access: int
) -> Node:
    kind: Any = _KINDS.get(stat.S_IFMT(mode), "device" if stat.S_ISCHR(mode) else "other")
    if kind == "link":
        return Node(kind, target)
    if kind != "file":
        return Node(kind, "", stat.S_IMODE(mode), uid, gid, access=access)
    return Node(kind, "", stat.S_IMODE(mode), uid, gid, size, f"{disk}:{inode}", access)


def _with_content(node: Node, content: list[tuple[str, Fields]]) -> Node:
    pieces = [(int(fields[0]), fields[1]) for kind, fields in content if kind == "range"]
    said: dict[str, dict[str, None]] = {}
    for kind, fields in content:
        if kind != "range":
            said.setdefault(kind, {})[decode(fields[0])] = None
    try:
        elf = _read_sparse(_SparseFile(node.size, pieces), "symbols" in said)
    except NotElf as error:
        # A script's first line, or the name that a link was flattened to. More may be private.
        start = re.match(rb"#!\s*\S+|[\w./+-]+\.so[\d.]*\s*\Z", pieces[0][1] if pieces else b"")
        return replace(node, damage=error.message, text=decode(start[0]) if start else node.text)
    return replace(
        with_elf(node, elf),
        mentions=tuple(filter(_PLAIN_NAME.fullmatch, said.get("mention", ()))),
        dlopens="dlopens" in said,
        gpu_code=tuple(said.get("gpu-code", ())),
        digest="".join(said.get("digest", ())),
    )


def _read_sparse(file: _SparseFile, symbols: bool) -> Elf:
    try:
        return read_elf(file, "it", symbols=symbols)
    except NotElf:
        return read_elf(file, "it")  # It may still load; trying it will tell.


def with_elf(node: Node, elf: Elf) -> Node:
    telling = [symbol for symbol in elf.symbols or () if _TELLING_SYMBOL.match(symbol.name)]
    return replace(
        node,
        elf=replace(elf, symbols=None),
        exports=tuple(sorted({each.name for each in telling if each.defined})),
        imports=tuple(sorted({each.name for each in telling if not (each.defined or each.weak)})),
    )


def read_trials(records: list[tuple[str, Fields]]) -> dict[str, Trial]:
    return {decode(fields[0]): _trial(*fields[1:]) for kind, fields in records if kind == "trial"}


def _trial(status: bytes, output: bytes, report: bytes) -> Trial:
    trial: dict[str, Any] = {"status": int(status), "output": decode(output), "failed": {}}
    platforms: list[dict[str, Any]] = []
    subject = trial
    for kind, fields in parse_records(report):
        first, *rest = map(decode, fields)
        if kind == "platform":
            platforms.append(subject := {"devices": [], "failed": {}})
        elif kind == "device":
            platforms[-1]["devices"].append(subject := {"listed_as": first.split(), "failed": {}})
        elif kind == "info":
            subject.update(_info(first, rest))
        elif kind == "failed":
            subject["failed"][first] = int(rest[0])
        elif kind in ("kernel", "result"):
            trial["kernel"], subject = first or "failed", trial
        elif kind == "group-refused":
            trial["group_refused"] = list(map(int, fields))
        else:
            trial[kind.replace("-", "_")] = first
    return msgspec.convert({**trial, "platforms": platforms}, Trial)


def _info(key: str, values: list[str]) -> dict[str, Any]:
    if key in _TEXT_KEYS:
        return {key: values[0]}
    if key == "extensions":
        return {key: values[0].split()}
    numbers = [int(value) % (1 << 64) for value in values]
    if key == "max_work_items" or not numbers:
        return {key: numbers} if numbers else {}
    number = numbers[0]
    if key == "cuda":
        return {"name": "CUDA", "version": f"{number // 1000}.{number % 1000 // 10}"}
    if key == "type":
        return {key: next((name for bit, name in _DEVICE_TYPES.items() if number & bit), "other")}
    if key == "sm":
        return {key: 10 * number + numbers[-1]}
    return {key: bool(number) if Device.__annotations__[key] == bool | None else number}
