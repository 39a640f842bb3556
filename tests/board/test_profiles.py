import pytest
from msgspec.structs import replace

from crosskern.board.writing import profile_text
from crosskern.errors import BadInput
from crosskern.project import Project


@pytest.fixture
def with_boards(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "boards").mkdir()

    def make(**texts):
        for name, text in texts.items():
            (tmp_path / "boards" / f"{name}.toml").write_bytes(text.encode())
        return Project(tmp_path)

    return make


def test_rk3288_is_32_bit_hard_float_with_opencl_1_1(with_boards):
    board = with_boards().board("RK3288")
    assert (board.name, board.bits, board.cpu.float_abi) == ("rk3288", 32, "hard")
    assert (board.opencl.version, board.opencl.max_work_items) == ("1.1", (256, 16, 1))


def test_every_bundled_profile_loads_back_from_its_printed_form(with_boards):
    for name in with_boards().board_names("*"):
        board = with_boards().board(name)
        assert board.at in ("", "local")
        assert with_boards(again=profile_text(board)).board("again") == replace(board, name="again")


def test_extending_changes_only_the_keys_given(with_boards, tmp_path):
    project = with_boards(
        lab='extends = "rk3288"\n[deploy]\nenv = { A = "1" }\n[toolchain]\nsysroot = "sdk/root"',
        bench='\ufeffextends = "LAB"\r\n[deploy.env]\r\nB = "2"\r\n[toolchain]\r\nkind = "GCC"\r\n',
    )
    board = project.board("bench")
    assert board.deploy.env == {"A": "1", "B": "2"}
    assert (board.toolchain.kind, board.toolchain.sysroot) == ("gcc", str(tmp_path / "sdk/root"))
    assert board.opencl == project.board("rk3288").opencl


def test_a_profile_may_extend_the_bundled_one_that_it_replaces(with_boards):
    board = with_boards(rk3288='extends = "rk3288"\nat = "root@bench"').board("rk3288")
    assert (board.at, board.arch) == ("root@bench", "arm")


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ('extends = "rk3228"', 1, "did you mean 'rk3288'"),
        ('extends = "rk3288"\n\n[toolchain]\nsysrot = "x"', 4, "did you mean 'sysroot'"),
        ('extends = "rk3288"\n[toolchain]\nkind = "gc"', 3, "did you mean 'gcc'"),
        ('extends = "rk3288"\n[libc]\nversion = 2.30', 3, "in quotes"),
        ('extends = "rk3288"\n[deploy]\nenv = { "A B" = "1" }', 3, "deploy.env"),
        ('extends = "rk3288"\nopencl = 3', 2, "'opencl'"),
        ('extends = "mine"', 1, "circle"),
        ('at = "x"', 1, "no GPU API"),
    ],
)
def test_a_mistake_is_named_with_its_line(with_boards, text, line, words):
    with pytest.raises(BadInput) as raised:
        with_boards(mine=text).board("mine")
    assert raised.value.where == f"boards/mine.toml:{line}"
    assert words in str(raised.value)


def test_lists_and_globs(with_boards):
    project = with_boards(**{"lab-1": "", "Lab-2": ""})
    assert project.board_names("lab-*, local,lab-1") == ["lab-1", "Lab-2", "local"]
    with pytest.raises(BadInput, match="no board matches"):
        project.board_names("bench-*")
