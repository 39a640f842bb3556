"""libNAME from C."""

from tests.runtime.hosts import HERE


def test_an_application_uses_every_call(host_of, where):
    host = host_of("sampler", where)
    application = host.link("application", HERE / "application.c", f"-DWITH_{host.api.upper()}")
    done = host.run(host.folder / "cache", executable=application, text=True, timeout=120)
    assert not done.stdout + done.stderr
    assert done.returncode == 0
