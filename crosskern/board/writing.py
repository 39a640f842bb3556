"""A resolved profile as TOML that loads back to the same board."""

from typing import Any

import msgspec
import tomli_w

from crosskern.board.profile import Board


def profile_table(board: Board) -> dict[str, Any]:
    table = _stated(msgspec.to_builtins(board))
    return {key: value for key, value in table.items() if key not in ("name", "extends")}


def profile_text(board: Board) -> str:
    return tomli_w.dumps(profile_table(board))


def _stated(table: dict[str, Any]) -> dict[str, Any]:
    """Without what is unset, for which TOML has no word."""
    pruned = {key: _stated(v) if isinstance(v, dict) else v for key, v in table.items()}
    return {key: value for key, value in pruned.items() if value not in (None, "", (), {})}
