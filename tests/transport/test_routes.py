"""Addresses, ssh_config and jump hosts."""

import random
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from crosskern.errors import BadInput, Unreachable
from crosskern.transport import connect
from crosskern.transport.route import Address, find_route, parse_address
from tests.support.ssh import free_port, proxy, ssh_server


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("bench-3", Address("bench-3")),
        (" root@10.0.0.2:2222\r\n", Address("10.0.0.2", "root", 2222)),
        ("ssh://ci@lab@board.lan:22", Address("board.lan", "ci@lab", 22)),
        ("root@[fd00::2]:23", Address("fd00::2", "root", 23)),
        ("[::1]", Address("::1")),
        ("root@fe80::1%eth0", Address("fe80::1%eth0", "root")),
        ("beef:22", Address("beef", None, 22)),
    ],
)
def test_addresses(text, address):
    assert parse_address(text) == address


@pytest.mark.parametrize(
    "text", ["", "-oProxyCommand=x", "-l@b", "a@-b", "a b", "b:0", "b:65536", "b:ssh", "$(x)", "a@"]
)
def test_what_is_no_address(text):
    with pytest.raises(BadInput, match="is not an address"):
        parse_address(text)


def test_a_password_in_an_address_is_not_repeated():
    with pytest.raises(BadInput) as refusal:
        parse_address("ssh://root:hunter2@board")
    assert "hunter2" not in str(refusal.value)


def test_no_address_can_be_an_option_or_mean_something_to_a_shell():
    rng = random.Random(3)
    accepted = 0
    for _ in range(5000):
        try:
            address = parse_address("".join(rng.choices("aaa11::@@[]-.% $;`'\n", k=5)))
        except BadInput:
            continue
        accepted += 1
        for word in (address.name, address.user or "user"):
            assert not word.startswith("-")
            assert not set(word) & set(" $;`'\n[]")
    assert accepted > 50


def test_a_missing_or_broken_config(tmp_path, monkeypatch):
    monkeypatch.setenv("CROSSKERN_SSH_CONFIG", str(tmp_path / "config"))
    with pytest.raises(BadInput, match="does not exist"):
        connect("127.0.0.1")
    (tmp_path / "config").write_text("\nHostNmae x\n")
    with pytest.raises(BadInput, match="line 2"):
        connect("127.0.0.1")


def test_a_loop_of_jump_hosts(tmp_path):
    (tmp_path / "config").write_text("Host a\n ProxyJump b\nHost b\n ProxyJump a\n")
    with pytest.raises(BadInput, match="hops"):
        find_route("a", tmp_path / "config")


def test_an_included_alias_with_settings_for_interactive_use(reach, server, configure, tmp_path):
    (tmp_path / "lab").write_text(
        f"Host bench\n HostName 127.0.0.1\n Port {server.port}\n RequestTTY force\n"
        f" RemoteCommand tmux\n PermitLocalCommand yes\n LocalCommand touch {tmp_path}/ran\n"
    )
    assert reach("bench", configure(server, f"Include {tmp_path}/lab")).address == "bench"
    assert not (tmp_path / "ran").exists()


def test_ipv6(reach, sshd, configure):
    try:
        free_port("::1")
    except OSError:  # Containers often have IPv6 sockets but no ::1.
        config = configure(sshd, f"HostKeyAlias [127.0.0.1]:{sshd.port}")
        reach(f"[::ffff:127.0.0.1]:{sshd.port}", config)
    else:
        with ssh_server("dropbear", like=sshd, host="::1") as server:
            reach(server.at, server.ssh_config)


def behind(port, jumps):
    return f"Host board\n HostName 127.0.0.1\n Port {port}\n ProxyJump {jumps}"


def test_two_jump_hosts(kind, sshd, dropbear, configure, tmp_path):
    with proxy(sshd) as first:
        config = configure(sshd, behind(dropbear.port, f"{first.at},{sshd.at}"))
        with connect("board", kind=kind, ssh_config=config) as board:
            assert board.run("pwd").stdout.decode().strip() == str(dropbear.home)
            board.upload(bytes(300_000), str(tmp_path / "file"))
            assert first.sent > 300_000
            process = board.start("echo; cat")
            process.read_line()
            first.cut()
            with pytest.raises(Unreachable, match="board was lost"):
                process.wait(60)


def test_the_hop_that_failed_is_named(reach, sshd, configure):
    dead = free_port()
    for port, jump, words in [
        (sshd.port, f"127.0.0.1:{dead}", rf"host 127.0.0.1:{dead} on the way to board: the conn"),
        (sshd.port, f"visitor@127.0.0.1:{sshd.port}", r"jump host visitor@.*: the login"),
        (dead, sshd.at, rf"reach board: the connection to 127.0.0.1 port {dead} .*jump host says"),
    ]:
        with pytest.raises(Unreachable, match=words):
            reach("board", configure(sshd, behind(port, jump)))


def test_a_proxy_command(reach, dropbear, configure):
    reach(dropbear.at, configure(dropbear, "ProxyCommand busybox nc %h %p"))
    with pytest.raises(Unreachable, match="connection") as failure:
        reach(dropbear.at, configure(dropbear, "ProxyCommand sh -c 'echo no VPN >&2'"))
    assert "no VPN" in failure.value.detail


def test_a_name_that_does_not_resolve(reach, sshd):
    # An empty label fails in the resolver itself, so no query leaves this machine.
    with pytest.raises(Unreachable, match=r"the name no\.\.board does not resolve"):
        reach("no..board", sshd.ssh_config)


def test_a_closed_port(reach, sshd):
    with pytest.raises(Unreachable, match=r"the connection to .*refused") as failure:
        reach(f"127.0.0.1:{free_port()}", sshd.ssh_config)
    assert failure.value.exit_code == 4


def test_a_port_that_speaks_something_else(reach, sshd):
    def answer():
        while True:  # until the listener is shut
            with listener.accept()[0] as caller:
                caller.sendall(b"HTTP/1.1 400 \x1b[2J\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        pool.submit(answer)
        try:
            with pytest.raises(Unreachable, match="closed before an SSH login") as failure:
                reach(f"127.0.0.1:{listener.getsockname()[1]}", sshd.ssh_config)
        finally:
            listener.shutdown(socket.SHUT_RDWR)
    assert "\x1b" not in str(failure.value)
