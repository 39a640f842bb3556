"""Host keys and ways to log in."""

import logging
import os
import secrets
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from crosskern.errors import Unreachable
from crosskern.transport import connect
from tests.support.ssh import SERVERS, make_key, ssh_server

PASSWORD = f"{secrets.token_hex(8)} 'é\\$x "


@pytest.fixture
def known(tmp_path):
    return tmp_path / "known_hosts"


@pytest.fixture(scope="module", params=SERVERS)
def guarded(request, sshd):
    with ssh_server(request.param, like=sshd, password=PASSWORD) as server:
        yield server


@pytest.fixture
def agent(tmp_path_factory, sshd):
    path = tmp_path_factory.mktemp("agent") / "s"
    with subprocess.Popen(["ssh-agent", "-D", "-a", path], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        environment = os.environ | {"SSH_AUTH_SOCK": str(path)}
        subprocess.run(["ssh-add", "-q", sshd.folder / "key"], env=environment, check=True)
        yield path
        process.terminate()


def public(key):
    return Path(f"{key}.pub").read_text()


def test_an_unknown_key_needs_a_yes(reach, server, configure, known, user):
    config = configure(server, f"UserKnownHostsFile {known}", "HashKnownHosts yes")
    for ask in (None, user("no")):
        with pytest.raises(Unreachable, match="host key is not known"):
            reach(server.at, config, ask)
    assert not known.exists()
    trusting = user("yes")
    reach(server.at, config, trusting)
    listed = subprocess.check_output(["ssh-keygen", "-lf", server.folder / "host_key"], text=True)
    [(prompt, secret)] = trusting.asked
    assert listed.split()[1] in prompt
    assert not secret
    assert known.read_text().startswith("|1|")
    reach(server.at, configure(server, f"UserKnownHostsFile {known}", "StrictHostKeyChecking yes"))
    plain_ssh = ["ssh", "-F", config, "-oBatchMode=yes", f"ssh://{server.at}", "true"]
    subprocess.run(plain_ssh, check=True)


def test_strict_checking_never_asks(reach, sshd, configure, known, user):
    config = configure(sshd, f"UserKnownHostsFile {known}", "StrictHostKeyChecking yes")
    with pytest.raises(Unreachable, match="host key is not known"):
        reach(sshd.at, config, user())


def test_a_new_key_is_filed_under_its_alias(reach, kind, sshd, configure, tmp_path):
    known = tmp_path / "known hosts"
    line = f"other {public(sshd.folder / 'key')}"
    known.write_text(line.strip() if kind == "fabric" else line)  # ssh needs the last newline.
    lines = [f'UserKnownHostsFile "{known}"', "StrictHostKeyChecking accept-new", "HostKeyAlias b7"]
    reach(sshd.at, configure(sshd, *lines))
    assert [line.split()[0] for line in known.read_text().splitlines()] == ["other", "b7"]


@pytest.mark.parametrize("policy", ["accept-new", "no"])
def test_a_changed_key_is_refused_until_the_given_command_is_run(
    reach, server, configure, known, policy
):
    known.write_text(f"[127.0.0.1]:{server.port} {public(server.folder / 'key')}")
    config = configure(server, f"UserKnownHostsFile {known}", f"StrictHostKeyChecking {policy}")
    with pytest.raises(Unreachable, match="host key has changed") as refusal:
        reach(server.at, config)
    assert "reflashing" in refusal.value.hint
    subprocess.run(shlex.split(refusal.value.hint.rpartition(": ")[2]), check=True)
    reach(server.at, config)


def test_a_revoked_key_is_refused(reach, sshd, configure, known):
    key = public(sshd.folder / "host_key")
    known.write_text(f"* {key}@revoked * {key}")
    with pytest.raises(Unreachable, match="revoked"):
        reach(sshd.at, configure(sshd, f"UserKnownHostsFile {known}"))


def test_the_known_kind_of_key_is_asked_for(reach, sshd, configure, known, tmp_path):
    second = make_key(tmp_path / "second", "ecdsa")
    known.write_text(f"* {public(second)}")
    with ssh_server("openssh", like=sshd, options=[f"HostKey {second}"]) as server:
        reach(server.at, configure(server, f"UserKnownHostsFile {known}"))


def test_a_host_certificate(reach, sshd, configure, known, tmp_path):
    authority, key = make_key(tmp_path / "authority"), make_key(tmp_path / "host")
    sign = ["ssh-keygen", "-qhs", authority, "-I", "board", "-n", "127.0.0.1", f"{key}.pub"]
    subprocess.run(sign, check=True)
    known.write_text(f"@cert-authority * {public(authority)}")
    options = [f"HostKey {key}", f"HostCertificate {key}-cert.pub"]
    with ssh_server("openssh", like=sshd, options=options) as server:
        reach(server.at, configure(server, f"UserKnownHostsFile {known}"))


def test_a_password_is_asked_again_and_kept_nowhere(kind, guarded, configure, user, caplog):
    typist = user("wrong", PASSWORD)
    config = configure(guarded, key=False)
    with caplog.at_level(logging.DEBUG):
        board = connect(guarded.at, kind=kind, ssh_config=config, ask=typist)
    with board:
        assert board.run("true").status == 0
        for file in [*Path("/proc").glob("*/cmdline"), *Path("/proc").glob("*/environ")]:
            with suppress(OSError):
                assert PASSWORD[:16].encode() not in file.read_bytes()
    assert [("password" in text, secret) for text, secret in typist.asked] == [(True, True)] * 2
    assert PASSWORD[:16] not in caplog.text


@pytest.mark.parametrize("key", [True, False])
def test_a_big_upload_asks_no_second_time(guarded, configure, user, tmp_path, monkeypatch, key):
    monkeypatch.setattr("crosskern.transport.fabric.WORTH_A_LOGIN", 10)
    config = configure(guarded, key=key)
    with connect(guarded.at, ssh_config=config, ask=user(PASSWORD)) as board:
        board.upload(b"big enough", str(tmp_path / "file"))
    assert (tmp_path / "file").read_bytes() == b"big enough"


def test_a_password_with_nobody_to_ask(reach, guarded, configure):
    with pytest.raises(Unreachable, match=r"login as \S+ was refused") as refusal:
        reach(guarded.at, configure(guarded, key=False))
    assert "terminal" in refusal.value.hint


def test_a_wrong_user(reach, server, user):
    with pytest.raises(Unreachable, match=r"login as visitor was refused \(it takes publickey"):
        reach(f"visitor@127.0.0.1:{server.port}", server.ssh_config, user())


@pytest.mark.parametrize("name", SERVERS)
def test_an_empty_password_needs_no_question(reach, name, sshd, configure):
    with ssh_server(name, like=sshd, password="") as server:
        (server.home / ".ssh/authorized_keys").unlink()
        reach(server.at, configure(server))


def test_a_key_with_a_passphrase(reach, server, configure, tmp_path, user):
    key = tmp_path / "locked"
    key.write_bytes((server.folder / "key").read_bytes())
    key.chmod(0o600)
    subprocess.run(["ssh-keygen", "-qp", "-a1", "-N", "sesame", "-f", key], check=True)
    config = configure(server, f"IdentityFile {key}", key=False)
    with pytest.raises(Unreachable, match="login"):
        reach(server.at, config)
    typist = user("sesame")
    reach(server.at, config, typist)
    assert [("passphrase" in text, secret) for text, secret in typist.asked] == [(True, True)]


def test_a_later_key_is_tried(reach, server, configure, tmp_path):
    reach(server.at, configure(server, f"IdentityFile {make_key(tmp_path / 'other', 'ecdsa')}"))


def test_the_agent_logs_in_and_is_never_forwarded(kind, server, configure, agent, monkeypatch):
    monkeypatch.setenv("SSH_AUTH_SOCK", str(agent))
    lines = ["IdentityAgent SSH_AUTH_SOCK", "ForwardAgent yes"]
    with pytest.raises(Unreachable, match="login"):
        connect(server.at, kind=kind, ssh_config=configure(server, *lines, key=False))
    config = configure(server, *lines, "IdentitiesOnly no", key=False)
    with connect(server.at, kind=kind, ssh_config=config) as board:
        assert board.run('echo "${SSH_AUTH_SOCK-none}"').stdout == b"none\n"


OLD = [
    "HostKeyAlgorithms ssh-rsa",
    "KexAlgorithms diffie-hellman-group14-sha1",
    "Ciphers aes128-cbc",
    "MACs hmac-sha1",
]


@pytest.fixture(scope="module")
def rsa():
    with ssh_server("openssh", host_key="rsa") as server:
        (server.home / ".ssh/authorized_keys").write_text(public(server.folder / "host_key"))
        yield server


def test_rsa_keys_at_both_ends(reach, kind, rsa, configure):
    used = reach(rsa.at, configure(rsa, f"IdentityFile {rsa.folder}/host_key"))
    assert type(used).__module__.endswith(kind)


def test_a_board_with_only_old_algorithms(reach, rsa, configure):
    with ssh_server("openssh", like=rsa, options=OLD) as server:
        (server.home / ".ssh/authorized_keys").write_text(public(rsa.folder / "host_key"))
        reach(server.at, configure(server, f"IdentityFile {rsa.folder}/host_key"))


def test_algorithms_that_the_user_chose_are_not_widened(reach, rsa, configure):
    with ssh_server("openssh", like=rsa, options=OLD[:1]) as server:
        with pytest.raises(Unreachable, match="algorithm") as refusal:
            reach(server.at, configure(server, "HostKeyAlgorithms rsa-sha2-512"))
        assert "ssh-rsa to HostKeyAlgorithms" in refusal.value.hint
