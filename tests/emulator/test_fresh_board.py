"""The fixture that other tests damage must really be apart from the shared board."""

import pytest

from crosskern.transport import connect

pytestmark = pytest.mark.emulator


def test_damage_and_processes_stay_inside(emulated_board):
    with emulated_board.fresh() as first, emulated_board.fresh() as second:
        first.run(
            "rm -r /etc/OpenCL; mknod /dev/mali0 c 1 3; mkdir /sys/class/misc/mali0;"
            "echo 'Probed as mali0' >>/dev/kmsg; setsid sleep 86399 </dev/null >/dev/null 2>&1 &"
        )
        look = "ls -d /etc/OpenCL /dev/mali0 /sys/class/misc/mali0; dmesg | grep mali0; true"
        assert first.run(look) == "/dev/mali0\n/sys/class/misc/mali0\nProbed as mali0\n"
        assert second.run(look) == emulated_board.run(look) == "/etc/OpenCL\n"
        assert "sleep 86399" in emulated_board.run("ps")
    emulated_board.run("while ps | grep -q '[s]leep 86399'; do usleep 50000; done", timeout=60)


def test_an_ordinary_user_can_log_in_and_use_opencl(fresh_board):
    with connect(fresh_board.user_at, ssh_config=fresh_board.ssh_config) as user:
        done = user.run("id -un; pwd; touch /etc/x || /opt/tools/clinfo -l", timeout=300)
    assert done.stdout.startswith(b"user\n/home/user\n")
    assert b"Device #0" in done.stdout
