"""Images are made by an ordinary user, yet root must own what is in them."""

import os
import re
import subprocess

from crosskern.emulator import tools
from crosskern.emulator.disks import write_cpio, write_ext4


def test_root_owns_every_file_of_an_ext4_image(tmp_path):
    tree = tmp_path / "tree"
    (tree / "bin").mkdir(parents=True)
    (tree / "bin/a b").write_text("x")
    (tree / "bin/[[").symlink_to("nowhere")
    if os.geteuid() == 0:
        for path in tree.rglob("*"):
            os.lchown(path, 100_000, 100_000)
    write_ext4(tree, tmp_path / "disk.img", "8M")
    listing = tools.command("debugfs", "-R", "ls -p /bin", tmp_path / "disk.img")
    rows = re.findall(
        r"^/\d+/\d+/(\d+)/(\d+)/(.+)/\d*/$", subprocess.check_output(listing, text=True), re.M
    )
    assert sorted(rows) == [("0", "0", name) for name in (".", "..", "[[", "a b")]


def test_busybox_reads_our_cpio_archive(tmp_path):
    files = {f"lib/deep/{'n' * size}": os.urandom(size - 1) for size in range(1, 6)}
    write_cpio(files, tmp_path / "archive")
    subprocess.run(["busybox", "cpio", "-i", "-F", "archive"], cwd=tmp_path, check=True)
    assert {name: (tmp_path / name).read_bytes() for name in files} == files
