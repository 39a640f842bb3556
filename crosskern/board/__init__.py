"""Board profiles: the floor that every board of a kind meets."""

from crosskern.board.profile import APIS, Api, Arch, Board, version_tuple

__all__ = ["APIS", "Api", "Arch", "Board", "version_tuple"]
