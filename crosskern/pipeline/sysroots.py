"""Pull the sysroot that a board's builds then use."""

from collections.abc import Sequence

from crosskern.build import machines
from crosskern.build.sysroots import Sysroot
from crosskern.errors import BadInput
from crosskern.pipeline.target import Target
from crosskern.remote.sysroot import Pulled, pull


def pull_sysroot(target: Target, folders: Sequence[str] = (), skip: Sequence[str] = ()) -> Pulled:
    board, transport = target.board, target.transport

    def admit() -> None:
        loader = machines.interpreter(board)
        if transport.run('[ -e "$1" ]', loader).status:
            raise BadInput(
                f"{target.address} is no {board.name}: it has no {loader}, so it does not run "
                f"{machines.description(board)} programs with {board.libc.kind}",
                "check --at, or write this board's own profile with `invoke adopt --name NAME`",
            )

    folder = target.project.private_folder / "sysroots" / board.name
    pulled = pull(transport, folder, folders=folders, skip=skip, admit=admit)
    if pulled.fetched or pulled.removed:
        from crosskern.pipeline.building import forget

        forget(target)
    return pulled


def lacking(target: Target, pulled: Pulled) -> list[str]:
    """Which of stdio.h and crt1.o are absent."""
    return Sysroot(pulled.folder, target.board).lacks_for_linking()
