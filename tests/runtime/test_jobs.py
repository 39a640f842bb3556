"""What a manifest promises, on each API and each way with memory."""

import numpy as np
import pytest

from crosskern.errors import BadInput, ProgramFailed, WrongResult
from crosskern.program.job import POISON

CALLS, FRESH, KEPT, GAIN, WIDE, GROUP, PASS, UNTOUCHED = range(8)


@pytest.fixture
def run(served):
    host, session, _ = served

    def run_job(src=(1, 2, 3, 4, 5), *, reset=True, options=None, **given):
        job = host.job(src=src, sums=given.pop("sums", np.full(len(src), 10, "i4")), **given)
        return session.run(job, reset=reset, **(options or {}))

    return run_job


def test_a_job_computes_with_constants_and_params_of_every_width(run):
    result = run(gain=2.5)
    assert result["dst"].tolist() == [1, 4, 9, 4, 10]
    assert result["notes"][[GAIN, WIDE, GROUP]].tolist() == [250, -2999999800, 32]
    assert result["notes"][UNTOUCHED] == -5000000000
    assert result["sevens"].shape == (0,)


def test_an_in_place_buffer_starts_from_the_input_even_when_that_is_not_sent_again(run):
    for _ in range(2):
        assert run()["sums"].tolist() == [11, 12, 13, 14, 15]


def test_state_lasts_until_a_reset_or_a_new_shape(run):
    def notes(*src, reset=False):
        result = run(src, reset=reset)
        return result["dst"].tolist(), result["notes"][[CALLS, FRESH, KEPT]].tolist()

    assert notes(5, reset=True) == ([5], [100, 0, 0])
    assert notes(7) == ([12], [101, 0, 1])
    assert notes(7, reset=True) == ([7], [100, 0, 0])
    assert notes(1, 1) == ([1, 2], [100, 0, 0])


def test_a_constant_can_be_replaced_and_comes_back(run):
    assert run(weights=[7, 7, 7])["dst"][1] == 14
    assert run()["dst"][1] == 4
    assert run(weights=[3])["dst"][1] == 6
    assert run()["dst"][1] == 4


@pytest.mark.parametrize("padding", [1, 3, 1_700_001])
def test_a_fill_covers_all_of_a_buffer(run, padding):
    assert np.array_equal(run(padding=padding)["sevens"], np.full(padding, 7))


def test_only_valid_rows_come_back_and_an_overflow_is_an_error(run):
    assert sorted(run([-1, 2, -3])["picked"].tolist()) == [[0, -1], [2, -3]]
    assert run()["picked"].shape == (0, 2)
    assert len(run([-1] * 4)["picked"]) == 4
    with pytest.raises(ProgramFailed, match="'picked' has room for 4 rows, and 'count' is 5"):
        run([-1] * 5)
    assert len(run([-1] * 5, most=5)["picked"]) == 5


def test_a_repeat_runs_until_its_flag_clears_or_its_bound(run):
    assert run(passes=1)["notes"][PASS] == 0
    assert run(passes=7)["notes"][PASS] == 6
    with pytest.raises(ProgramFailed, match="'again': the flag was still set after 3000") as caught:
        run(passes=3001)
    assert "program.toml:" in caught.value.where


def test_events_tell_of_every_transfer_and_kernel(run):
    events = run([9, 8], passes=2, options={"timing": True}).timing.events
    assert [e.name for e in events if e.kind == "kernel"] == ["work", "go_on", "go_on"]
    seen = {(event.kind, event.name) for event in events}
    assert seen >= {("upload", "src"), ("fill", "count"), ("download", "dst")}
    assert min(event.queued for event in events) == 0
    assert not run().timing.events


def test_the_timeline_of_a_long_repeat_is_bounded(run):
    timing = run(passes=2500, options={"timing": True}).timing
    assert 3000 < len(timing.events) <= 4096
    assert timing.events[-1].kind == "download"


def test_tune_values_and_kernels_change_between_jobs(served, run):
    host, session, _ = served
    assert run(options={"tune": {"GROUP": 64}})["notes"][GROUP] == 64
    tune = {"STEP": 2, "GROUP": 32}
    session.load(host.code_for(tune), tune)
    assert run()["dst"][0] == 2
    session.load(host.code, host.manifest.default_tune)
    assert run()["dst"][0] == 1
    with pytest.raises(BadInput, match="did you mean 'GROUP'"):
        run(options={"tune": {"GRUOP": 1}})


def test_an_unchanged_input_is_not_sent_but_a_change_in_place_is(served, run):
    _, _, process = served
    src = np.ones(100_000, "i4")
    run(src)
    before = process.sent
    assert run(src)["dst"][0] == 1
    assert process.sent - before < 1000
    src[0] = 6
    assert run(src)["dst"][0] == 6
    assert 400_000 < process.sent - before < 402_000


def test_a_stored_input_is_read_on_the_board(served, run, tmp_path):
    _, _, process = served
    src, path = np.arange(50_000, dtype="i4"), tmp_path / "src"
    options = {"stored": {"src": str(path)}}
    with pytest.raises(ProgramFailed, match=r"stored input 'src'.*No such file"):
        run(src, options=options)
    path.write_bytes(src[:-1].tobytes())
    with pytest.raises(ProgramFailed, match="another length"):
        run(src, options=options)
    path.write_bytes(src.tobytes())
    before = process.sent
    assert run(src, options=options)["dst"][-1] == 2 * 49_999
    assert process.sent - before < 201_000  # `sums` alone


def test_jobs_in_flight_outgrow_every_pipe_and_keep_their_order(served):
    host, session, _ = served
    src = np.zeros(600_000, "i4")
    for frame in range(6):
        src[:] = -1 if frame == 3 else frame
        session.submit(host.job(src=src, sums=src), reset=True)
    for frame in range(6):
        if frame == 3:
            with pytest.raises(ProgramFailed, match="has room for"):
                session.collect()
        else:
            assert (session.collect()["sums"] == 2 * frame).all()


def test_a_job_can_leave_its_outputs_on_the_board(run):
    assert run(options={"download": False}).outputs == {}
    assert run(reset=False)["notes"][CALLS] == 101


@pytest.mark.parametrize(
    ("reach", "message"),
    [
        (5, "past the end of 'dst', at indices 5 to 5"),
        (-2, "before the start of 'dst', at index -2"),
    ],
)
def test_guards_name_the_step_and_buffer_of_a_stray_write(run, reach, message):
    with pytest.raises(WrongResult, match=f"step 'stray': .*{message}"):
        run(mode=2, reach=reach, options={"guard": True})
    assert run(mode=2, reach=4, options={"guard": True})["dst"][4] == 1


def test_poison_shows_what_no_kernel_wrote(run):
    assert set(run(mode=1, options={"guard": True})["dst"].tobytes()) == {POISON}
    assert set(run(mode=1, options={"guard": True, "poison": 3})["dst"].tobytes()) == {3}


def test_turning_guards_on_keeps_state_and_inputs(run):
    run([1] * 11)
    assert run([1] * 11, reset=False, options={"guard": True})["dst"][:3].tolist() == [2, 3, 4]


def test_sizes_beyond_the_device_are_refused_before_they_are_sent(served, run):
    _, session, process = served
    before = process.sent
    with pytest.raises(BadInput, match="more values than an int can index"):
        run(most=2**30)
    assert process.sent == before
    assert session.alive


def test_images_local_memory_and_an_overwritten_input(host_of, where):
    host = host_of("pictures", where)
    with host.session(cache=False) as session:
        for height, width in ((5, 37), (5, 37), (9, 3)):
            src = np.random.default_rng(width).integers(0, 256, (height, width, 4), "u1")
            result = session.run(host.job(src=src, victim=[1000]), guard=height == 9)
            shifted = np.pad(src[:-1, 1:], ((0, 0), (0, 1), (0, 0)), "edge")
            np.testing.assert_allclose(result["dst"][:-1], shifted, atol=0.01)
            assert (result["dst"][-1] == 9).all()
            assert result["flipped"].tolist() == list(range(1063, 999, -1))
        # Alone the argument fits the profile. With the kernel's own array it does not.
        if limit := host.board.gpu(host.api).local_memory:
            with pytest.raises(BadInput, match=f"step 'flip': .* the board's profile has {limit}"):
                session.run(host.job(src=src, victim=[0], words=limit // 4 - 100))
