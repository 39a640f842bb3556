"""A sysroot pulled from a live board."""

from crosskern.remote.sysroot.pulling import Pulled, pull

__all__ = ["Pulled", "pull"]
