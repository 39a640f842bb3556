"""The keys of a kernel program's `program.toml`, as users write them."""

from typing import Annotated, Any

from msgspec import Meta, Struct, field

from crosskern.board.profile import Api, Word

MOST_ENTRIES = 64  # in each table, and steps in a list

Text = str | int
Table = Annotated[dict[str, Any], Meta(max_length=MOST_ENTRIES)]
Steps = Annotated[list[dict[str, Any]], Meta(min_length=1, max_length=MOST_ENTRIES)]
Sizes = Annotated[list[Text], Meta(min_length=1, max_length=3)]
Margin = Annotated[float, Meta(ge=0, lt=1e308)]
Option = Annotated[str, Meta(pattern=r"^-[ -~]*\Z")]


class Input(Struct, frozen=True):
    type: str
    image: bool | str = False


class Constant(Input, frozen=True):
    value: list[Any] | str | None = None


class Scratch(Input, frozen=True):
    init: int | float | str = 0


class Output(Input, frozen=True):
    init: int | float | str = "none"
    atol: Margin | None = None
    rtol: Margin | None = None
    ulp: Annotated[int, Meta(ge=0)] | None = None
    length: str | None = None
    unordered: bool = False


class Param(Struct, frozen=True):
    type: str
    default: int | float | bool | None = None


class Local(Struct, frozen=True):
    local: str


class Step(Struct, frozen=True):
    kernel: str
    args: list[Text | dict[str, Any]]
    global_size: Sizes | Text = field(name="global")
    local: Sizes | Text | None = None
    api: Api | None = None
    when: Text = 1
    cooperative: bool = False


class Repeat(Struct, frozen=True):
    repeat_while: str
    at_most: Text
    steps: Steps
    api: Api | None = None
    when: Text = 1


class Options(Struct, frozen=True):
    opencl: tuple[Option, ...] = ()
    cuda: tuple[Option, ...] = ()


class Manifest(Struct, frozen=True):
    steps: Steps
    description: str = ""
    requires: tuple[Word, ...] = ()
    constraints: tuple[str, ...] = ()
    inputs: Table = {}
    outputs: Table = {}
    constants: Table = {}
    scratch: Table = {}
    state: Table = {}
    params: Table = {}
    tune: Table = {}
    sizes: Table = {}
    options: Options = Options()
