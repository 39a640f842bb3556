import sys

from crosskern.runner import ticket


def main(words: list[str]) -> int:
    binary = words.index("--") + 1 if "--" in words[:-1] else 0
    options, arguments = words[: binary + 1], words[binary + 1 :]
    if binary and (status := ticket.redeem(options, arguments)) is not None:
        return status
    from crosskern.runner.full import run

    return run(options, arguments) if binary else run(words, [])


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
