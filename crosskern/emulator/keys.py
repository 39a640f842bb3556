"""This user's keys for emulated boards, and the ssh_config that uses them and nothing else."""

import struct
from pathlib import Path

from filelock import FileLock

from crosskern.places import cache_folder, replacing, write_if_changed

_HOST_ALIAS = "crosskern-emulator"


def key_folder() -> Path:
    """Holds `login_key`, `login_key.pub`, dropbear's `host_key`, `known_hosts` and `ssh_config`."""
    folder = cache_folder("emulator", "keys")
    folder.chmod(0o700)
    with FileLock(folder / "lock"):
        if not (folder / "known_hosts").exists():
            _generate(folder)
        write_if_changed(folder / "ssh_config", _ssh_config(folder))
    return folder


def _generate(folder: Path) -> None:
    from cryptography.hazmat.primitives import serialization as form
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    def public(key: Ed25519PrivateKey) -> bytes:
        return key.public_key().public_bytes(form.Encoding.OpenSSH, form.PublicFormat.OpenSSH)

    login, host = Ed25519PrivateKey.generate(), Ed25519PrivateKey.generate()
    pair = host.private_bytes_raw() + host.public_key().public_bytes_raw()
    files = {
        "login_key": login.private_bytes(
            form.Encoding.PEM, form.PrivateFormat.OpenSSH, form.NoEncryption()
        ),
        "login_key.pub": public(login) + b"\n",
        "host_key": b"".join(
            struct.pack(">I", len(part)) + part for part in (b"ssh-ed25519", pair)
        ),
        "known_hosts": _HOST_ALIAS.encode() + b" " + public(host) + b"\n",  # last: it marks the end
    }
    for name, content in files.items():
        with replacing(folder / name) as draft:
            draft.touch(0o600)
            draft.write_bytes(content)


def _ssh_config(folder: Path) -> str:
    def quoted(name: str) -> str:
        path = str(folder / name).replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
        return f'"{path}"'

    settings = {
        "IdentityFile": quoted("login_key"),
        "IdentitiesOnly": "yes",
        "IdentityAgent": "none",
        "HostKeyAlias": _HOST_ALIAS,
        "UserKnownHostsFile": quoted("known_hosts"),
        "GlobalKnownHostsFile": "/dev/null",
        "StrictHostKeyChecking": "yes",
        "BatchMode": "yes",
    }
    return "Host 127.0.0.1\n" + "".join(f"    {key} {value}\n" for key, value in settings.items())
