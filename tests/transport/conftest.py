import itertools
from pathlib import Path

import pytest

from crosskern.transport import connect
from tests.support.ssh import SERVERS

KINDS = ["fabric", "openssh"]
PAIRS = [f"{kind}-to-{server}" for kind, server in itertools.product(KINDS, SERVERS)]


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture(params=SERVERS)
def server(request, sshd, dropbear):
    return {"openssh": sshd, "dropbear": dropbear}[request.param]


@pytest.fixture(scope="module", params=["local", *PAIRS])
def board(request, sshd, dropbear):
    """An open transport of every kind, with `home` added."""
    if request.param == "local":
        transport, home = connect("local"), Path.home()
    else:
        kind, _, name = request.param.partition("-to-")
        server = {"openssh": sshd, "dropbear": dropbear}[name]
        transport = connect(server.at, kind=kind, ssh_config=server.ssh_config)
        home = server.home
    transport.home = home
    transport._round_trip = 0.05  # So that uploads to dropbear are striped, as on a real network.
    with transport:
        yield transport


@pytest.fixture
def configure(tmp_path):
    """Make an ssh_config of the given lines, which win over the server's own that follow."""
    numbers = itertools.count()

    def write(server, *lines, key=True):
        own = server.ssh_config.read_text()
        if not key:
            own = own.replace(f"{server.folder}/key\n", f"{tmp_path}/no-key\n")
        path = tmp_path / f"config-{next(numbers)}"
        path.write_text("\n".join([*lines, own]))
        return path

    return write


class User:
    """Answers questions in order, and remembers them."""

    def __init__(self, *answers):
        self.answers = list(answers)
        self.asked = []

    def __call__(self, prompt, secret):
        self.asked.append((prompt, secret))
        return self.answers.pop(0)


@pytest.fixture
def user():
    return User


@pytest.fixture
def reach(kind):
    """Connect, prove that a command runs, and return the closed transport."""

    def once(at, config, ask=None):
        with connect(at, kind=kind, ssh_config=config, ask=ask) as transport:
            assert transport.run("echo here").stdout == b"here\n"
        return transport

    return once
