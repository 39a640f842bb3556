"""Against a real coordinator and exporter."""

import json
import re
import secrets
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import grpc
import pytest
from labgrid.remote.generated import labgrid_coordinator_pb2 as messages
from labgrid.remote.generated.labgrid_coordinator_pb2_grpc import CoordinatorStub

from crosskern.errors import BadInput, Unreachable
from crosskern.transport import connect
from crosskern.transport.labgrid import acquire
from tests.support.ssh import USER, free_port, ssh_server, wait_until

pytestmark = pytest.mark.slow

TOOLS = Path(sys.executable).parent
PASSWORD = secrets.token_hex(8)


class Lab:
    def __init__(self, address, channel):
        self.address = address
        self.stub = CoordinatorStub(channel)

    def call(self, method, **fields):
        request = getattr(messages, f"{method}Request")(**fields)
        return getattr(self.stub, method)(request, wait_for_ready=True, timeout=60)

    @property
    def held(self):
        return {place.name for place in self.call("GetPlaces").places if place.acquired}

    @property
    def reservations(self):
        return len(self.call("GetReservations").reservations)


@pytest.fixture(scope="module")
def running_lab(tmp_path_factory, sshd, dropbear):
    folder = tmp_path_factory.mktemp("lab")
    address = f"127.0.0.1:{free_port()}"
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:

        def start(tool, *args):
            process = stack.enter_context(subprocess.Popen([TOOLS / tool, *args], cwd=folder))
            stack.callback(process.kill)

        def exported():
            try:
                with acquire("labgrid:dead") as found:
                    # Before any test connects to what the lab names.
                    assert found == f"{USER}@127.0.0.1:{places['dead'][0]['port']}"
                    return True
            except Unreachable:
                return False

        patch.setenv("LG_COORDINATOR", address)
        start("labgrid-coordinator", "-l", address)
        guarded = stack.enter_context(ssh_server("dropbear", like=sshd, password=PASSWORD))
        (guarded.home / ".ssh/authorized_keys").unlink()
        places = {
            "rk-1": ({"port": sshd.port}, {"soc": "rk3288", "rack": "a"}),
            "rk-2": ({"port": dropbear.port}, {"soc": "rk3288", "rack": "b"}),
            "guarded": ({"port": guarded.port, "password": PASSWORD}, {}),
            "dead": ({"port": free_port()}, {"soc": "dead"}),
        }
        login = {"address": "127.0.0.1", "username": USER}
        exports = {name: {"NetworkService": login | own} for name, (own, _) in places.items()}
        (folder / "exports.yaml").write_text(json.dumps(exports, indent=1))
        channel = grpc.insecure_channel(address, [("grpc.initial_reconnect_backoff_ms", 100)])
        lab = Lab(address, stack.enter_context(channel))
        lab.call("AddPlace", name="bare")
        start("labgrid-exporter", "-c", address, "--hostname", "127.0.0.1", "exports.yaml")
        for name, (_, tags) in places.items():
            lab.call("AddPlace", name=name)
            lab.call("AddPlaceMatch", placename=name, pattern=f"*/{name}/*")
            lab.call("SetPlaceTags", placename=name, tags=tags)
        lab.call("AddPlaceAlias", placename="rk-2", alias="window")
        wait_until(exported, "the exporter has registered")
        yield lab


@pytest.fixture
def lab(running_lab):
    yield running_lab
    assert (running_lab.held, running_lab.reservations) == (set(), 0)


def test_a_place_is_held_while_the_transport_is_open(lab, kind, dropbear):
    with connect("labgrid:window", kind=kind, ssh_config=dropbear.ssh_config) as board:
        assert (board.address, board.run("true").status) == (dropbear.at, 0)
        assert lab.held == {"rk-2"}
        assert board.launcher_command() is None
        with pytest.raises(Unreachable, match="rk-2 is in use by"):
            connect("labgrid:rk-2", kind=kind, ssh_config=dropbear.ssh_config)
        assert lab.held == {"rk-2"}


def test_the_labs_password_logs_in(lab, reach, sshd, caplog):
    caplog.set_level("DEBUG")
    reach("labgrid:guarded", sshd.ssh_config)
    assert PASSWORD not in caplog.text


def test_tags_take_a_free_match_or_queue(lab, sshd, dropbear):
    def queue():
        with acquire("labgrid:soc=rk3288") as address:
            return address

    with acquire("labgrid:soc=rk3288, rack=a") as first, ThreadPoolExecutor() as pool:
        with acquire("labgrid:soc=rk3288") as second:
            assert (first, second) == (sshd.at, dropbear.at)
            with pytest.raises(Unreachable, match="came free"), acquire("labgrid:rack=a", 0.1):
                pass
            third = pool.submit(queue)
            wait_until(lambda: lab.reservations == 1, "the third is in the queue")
        assert third.result(60) == dropbear.at


@pytest.mark.parametrize(
    ("at", "error", "words"),
    [
        ("labgrid:rk", BadInput, "did you mean 'rk-"),
        ("labgrid:soc=rk3289", BadInput, "did you mean 'soc=rk3288'"),
        ("labgrid:", BadInput, "names no place"),
        ("labgrid:soc=rk3288,rack", BadInput, "names no place"),
        ("labgrid:bare", Unreachable, "no SSH address"),
        ("labgrid:soc=dead", Unreachable, "refused"),
    ],
)
def test_a_failure_holds_nothing(lab, sshd, at, error, words):
    with pytest.raises(error, match=words):
        connect(at, ssh_config=sshd.ssh_config)


def test_ctrl_c_releases(lab):
    with pytest.raises(KeyboardInterrupt), acquire("labgrid:rack=a"):
        assert lab.held == {"rk-1"}
        raise KeyboardInterrupt


def test_a_program_that_ends_without_closing_releases(lab, sshd):
    program = "from crosskern.transport.labgrid import acquire as a; held = a('labgrid:rack=a')\n"
    program += "print(held.__enter__()); raise KeyboardInterrupt"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.strip() == sshd.at


def test_a_place_acquired_by_hand_stays_acquired(lab, sshd):
    subprocess.run([TOOLS / "labgrid-client", "-p", "rk-1", "acquire"], check=True)
    with acquire("labgrid:rk-1") as address:
        assert address == sshd.at
    assert lab.held == {"rk-1"}
    lab.call("ReleasePlace", placename="rk-1")


def test_no_coordinator(monkeypatch):
    monkeypatch.setenv("LG_COORDINATOR", f"127.0.0.1:{free_port()}")
    with pytest.raises(Unreachable, match="LG_COORDINATOR"):
        connect("labgrid:rk-1")


def test_a_fleet_larger_than_the_lab_takes_turns(lab, project, sshd):
    project.env["CROSSKERN_SSH_CONFIG"] = str(sshd.ssh_config)
    for number in range(3):
        project.write(f"boards/lab-{number}.toml", 'extends = "local"\nat = "labgrid:soc=rk3288"')
    ran = project.invoke("shell", "--board", "lab-*", "--command", "echo here")
    assert sorted(re.findall(r"\[lab-(\d)\] here", ran.stdout)) == ["0", "1", "2"]
    assert (lab.held, lab.reservations) == (set(), 0)
