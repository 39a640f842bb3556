"""Run the system's ssh until it has logged in: pass on its questions, and read its complaints."""

import os
import re
import select
import signal
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from crosskern.errors import Unreachable
from crosskern.text import printable
from crosskern.transport import failures
from crosskern.transport.base import Ask
from crosskern.transport.hostkeys import known_name, one_question
from crosskern.transport.route import Hop
from crosskern.transport.wire import Deadline

_FINGERPRINT = re.compile(r"SHA256:[\w+/]+")


def log_in(hop: Hop, argv: list[str], folder: Path, ask: Ask | None, seconds: float) -> str | None:
    """None once ssh has gone into the background, or else what it said."""
    with ExitStack() as stack:
        pipes = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder)))
        question, answer = (_named_pipe(pipes / name, stack) for name in ("question", "answer"))
        said = stack.enter_context(tempfile.TemporaryFile())
        asking = {
            "CROSSKERN_ASK": str(pipes),
            "SSH_ASKPASS": str(Path(__file__).with_name("askpass.sh")),
            "SSH_ASKPASS_REQUIRE": "force",
            "DISPLAY": os.environ.get("DISPLAY", "none"),  # Before 8.4, ssh asks only with this.
        }
        ssh = stack.enter_context(
            subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=said,
                env=os.environ | asking,
                start_new_session=True,
            )
        )
        try:
            _attend(hop, ssh, question, answer, ask, seconds)
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(ssh.pid, signal.SIGKILL)
            raise
        if ssh.wait() == 0:
            return None
        said.seek(0)
        return re.sub(
            r"(?m)^(debug\d:|OpenSSH_).*\n", "", said.read(1 << 18).decode(errors="replace")
        )


def _named_pipe(path: Path, stack: ExitStack) -> int:
    os.mkfifo(path, 0o600)
    descriptor = os.open(path, os.O_RDWR)
    stack.callback(os.close, descriptor)
    return descriptor


def _attend(
    hop: Hop,
    ssh: subprocess.Popen[bytes],
    question: int,
    answer: int,
    ask: Ask | None,
    seconds: float,
) -> None:
    assert ssh.stdout
    poller = select.poll()
    poller.register(question, select.POLLIN)
    poller.register(ssh.stdout, select.POLLIN)  # It closes as ssh ends or leaves.
    deadline = Deadline(seconds)
    heard, supplied = b"", hop.password
    while ssh.poll() is None:
        ready = dict(poller.poll(100))
        if question in ready:
            heard += os.read(question, 1 << 16)
            if heard.endswith(b"\0"):
                prompt = printable(heard[:-1].decode(errors="replace"))
                if supplied and prompt.lower().rstrip().endswith("password:"):
                    reply, supplied = supplied(), None
                else:
                    reply = _answer(hop, prompt, ask)
                os.write(answer, f"{reply}\n".encode())
                deadline, heard = Deadline(hop.connect_seconds), b""
        elif ready and not ssh.stdout.read(1):
            return
        elif deadline.passed:
            raise failures.no_answer(hop)


def _answer(hop: Hop, prompt: str, ask: Ask | None) -> str:
    about_host_key = prompt.startswith("The authenticity of host")
    if ask:
        with one_question:
            return ask(prompt, not about_host_key)
    if about_host_key:
        raise failures.unknown_key(hop, _fingerprint(prompt))
    if prompt.startswith("Enter passphrase"):
        return ""  # On to the next key.
    raise failures.login_refused(hop, "", could_ask=False)


def explain(hop: Hop, complaint: str, *, could_ask: bool) -> Unreachable:
    if "REVOKED HOST KEY" in complaint:
        return failures.revoked_key(hop)
    if offending := re.search(r"^Offending \S+ key in (.+):\d+\s*$", complaint, re.MULTILINE):
        return failures.changed_key(hop, known_name(hop), offending[1], _fingerprint(complaint))
    if "Host key verification failed" in complaint:
        return failures.unknown_key(hop)
    if "Could not resolve hostname" in complaint and not hop["proxycommand"]:
        return failures.unknown_name(hop)
    if refusal := re.search(r"Permission denied \((.*)\)|Too many authentication", complaint):
        return failures.login_refused(hop, refusal[1] or "", could_ask=could_ask)
    if tunnel := re.search(r"(?:open|forwarding request) failed: ([^\r\n]+)", complaint):
        return failures.no_connection(hop, f"the jump host says: {tunnel[1]}")
    if "timed out" in complaint:
        return failures.no_answer(hop)
    if cause := re.search(r"connect to host \S+ port \d+: ([^\r\n]+)", complaint):
        return failures.no_connection(hop, cause[1])
    direct = "kex_exchange_identification" in complaint and not hop["proxycommand"]
    return failures.closed_early(hop, complaint[-2000:], by_server=direct)


def _fingerprint(text: str) -> str:
    found = _FINGERPRINT.search(text)
    return found[0] if found else ""
