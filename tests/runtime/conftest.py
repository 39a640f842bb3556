from functools import cache

import pytest

from tests.runtime.hosts import EVERYWHERE, MIDGARD, Counting, Host


@pytest.fixture(scope="session")
def host_of(tmp_path_factory):
    return cache(lambda name, where: Host(tmp_path_factory.mktemp(name), name, *where))


@pytest.fixture(scope="session", params=EVERYWHERE)
def where(request):
    return request.param


@pytest.fixture(scope="session")
def sampler(host_of):
    return host_of("sampler", MIDGARD)


@pytest.fixture(scope="module")
def served(host_of, where):
    """The sampler and a session that tests share. It must end cleanly, with no leak."""
    host = host_of("sampler", where)
    process = Counting(host.start())
    with host.join(process) as session:
        yield host, session, process
        process.close_input()
        assert process.wait(60) == 0, process.stderr.decode()
