"""All that it took to start a binary last time. Only built-in modules load before ssh starts."""

import marshal
import os
import sys
import zlib

# What else decides where and how a test runs.
_SETTINGS = ("CROSSKERN_", "CI_JOB_ID", "GITHUB_RUN_ID", "GITHUB_JOB", "BUILDKITE_JOB_ID", "HOME")

Stamp = tuple[int, ...]


def forwarded() -> dict[str, str]:
    """The variables that $CROSSKERN_TEST_ENV names, and GoogleTest's."""
    names = os.environ.get("CROSSKERN_TEST_ENV", "").replace(",", " ").split()
    return {n: value for n, value in os.environ.items() if n in names or n.startswith("GTEST_")}


def stamp(path: str) -> Stamp:
    try:
        found = os.stat(path)
    except OSError:
        return ()
    return (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)


def _key(options: list[str]) -> str:
    settings = sorted(pair for pair in os.environ.items() if pair[0].startswith(_SETTINGS))
    place = os.path.abspath(options[-1]), os.uname().nodename
    return ascii((options, place, settings, sorted(forwarded().items()), sys.version))


def path_for(options: list[str]) -> str:
    project = options[options.index("--project") + 1] if "--project" in options[:-2] else "."
    return f"{project}/.crosskern/tickets/{zlib.crc32(os.fsencode(os.path.abspath(options[-1]))):x}"


def encode(
    options: list[str],
    stamps: dict[str, Stamp],
    launcher: list[str],
    turn: str,
    script: bytes,
    answer: bytes,
    about: tuple[str, str, str],
) -> bytes:
    """`about` is the board, its address and this run's name in the GPU lock.

    `turn` is the file to lock first, if tests must use the connection one at a time.
    """
    return marshal.dumps((_key(options), stamps, launcher, turn, script, answer, about))


def redeem(options: list[str], arguments: list[str]) -> int | None:
    """The test's exit status, or None if it was not started."""
    try:
        with open(path_for(options), "rb") as stream:
            if os.fstat(stream.fileno()).st_uid != os.getuid():
                return None
            key, stamps, launcher, turn, script, answer, about = marshal.load(stream)
        if key != _key(options) or any(stamp(path) != was for path, was in stamps.items()):
            return None
        from crosskern.runner.link import Link

        link = Link(launcher, turn)
    except (OSError, EOFError, ValueError, TypeError):
        return None
    if not link.start(script, arguments, answer):
        return None
    from crosskern.runner.streams import see_through

    return see_through(link, [options[-1], *arguments], *about)
