import shutil
from contextlib import closing

import pytest

from crosskern.pipeline.workspace import Workspace
from crosskern.places import cache_folder
from crosskern.project import Project
from crosskern.transport import connect
from tests.support.doctor import Bench, sanitised_tool


@pytest.fixture(scope="session")
def own_folder(tmp_path_factory):
    """Shared, so that the tool is sent and the test kernel is compiled only once."""
    return tmp_path_factory.mktemp("board")


@pytest.fixture(scope="session")
def built_tool(tmp_path_factory):
    from crosskern.pipeline.building import tool

    with closing(Workspace(Project(tmp_path_factory.mktemp("project")))) as workspace:
        return tool(workspace.target("local"), "probe")


@pytest.fixture
def bench(tmp_path, monkeypatch, own_folder, built_tool):
    (tmp_path / "home").mkdir(exist_ok=True)
    monkeypatch.setenv("CROSSKERN_CACHE", str(cache_folder()))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("SHELL", "/bin/sh")
    for name in ("LD_LIBRARY_PATH", "OCL_ICD_VENDORS"):
        monkeypatch.delenv(name, raising=False)
    with connect("local") as transport:
        yield Bench(tmp_path, transport, built_tool, own_folder)
    for launchers in own_folder.glob("*/doctor/launch"):
        shutil.rmtree(launchers)


@pytest.fixture(scope="session")
def sanitised(tmp_path_factory):
    return sanitised_tool(), tmp_path_factory.mktemp("sanitised-board")


@pytest.fixture
def strict_bench(sanitised, bench):
    """With the tool built under ASan and UBSan."""
    bench.tool, bench.own = sanitised
    return bench
