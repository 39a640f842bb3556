"""`invoke test` on an NVIDIA GPU: every case of every bundled kernel program."""

import pytest

from tests.support.ssh import ssh_server

pytestmark = [pytest.mark.gpu, pytest.mark.slow]


def require_all_passed(ran, api):
    assert [record["program"] for record in ran.records] == ["equalize", "keyframes", "vector_add"]
    for record in ran.records:
        assert (record["ok"], record["api"]) == (True, api)
        assert "NVIDIA" in record["device"]


@pytest.mark.parametrize("api", ["cuda", "opencl"])
def test_on_this_machine(project, api):
    words = ["--board", "x86-nvidia", "--at", "local", "--api", api, "--json"]
    require_all_passed(project.invoke("test", *words), api)


@pytest.mark.parametrize("api", ["cuda", "opencl"])
def test_through_an_ssh_server(project, api):
    with ssh_server("dropbear") as server:
        words = ["--board", "x86-nvidia", "--at", server.at, "--api", api, "--json"]
        env = {"CROSSKERN_SSH_CONFIG": str(server.ssh_config)}
        require_all_passed(project.invoke("test", *words, env=env), api)
