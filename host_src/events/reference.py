WAYS = ("polling", "callback", "wait-list", "clWaitForEvents", "clFinish")
ORDER = ("queued", "submitted", "running", "complete")


def check(result):
    """OpenCL promises the order of states and a finished result, and nothing about time."""
    rows = {words[0]: words for words in map(str.split, result.stdout.splitlines()) if words}
    for way in WAYS:
        assert way in rows, f"nothing was reported for {way}"
        verdict, states = rows[way][5], rows[way][6::2]
        assert verdict == "right", f"{way} went on before the kernel's result was there"
        assert states == [state for state in ORDER if state in states], f"{way} saw {states}"
        assert states[-1] == "complete", f"{way} went on while the kernel was {states[-1]}"
