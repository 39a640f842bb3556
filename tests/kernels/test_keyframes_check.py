"""The check in keyframes' reference.py accepts near ties, and nothing else."""

import numpy as np
import pytest


@pytest.fixture(scope="module")
def keyframes(reference):
    return reference("keyframes")


@pytest.fixture
def accepts(keyframes):
    def judge(frames, error, kept):
        keep = np.zeros(len(frames), np.uint8)
        keep[list(kept)] = 1
        try:
            keyframes["check"]({"keep": keep}, np.asarray(frames, np.float32), error)
        except AssertionError:
            return False
        return True

    return judge


def test_any_one_wrong_frame_is_noticed(accepts, douglas_peucker):
    frames = np.random.default_rng(0).standard_normal((70, 3)).cumsum(axis=0).astype(np.float32)
    for error in (0.2, 0.33):
        kept = set(douglas_peucker(frames, error))
        assert 5 < len(kept) < 69
        assert accepts(frames, error, kept)
        assert not any(accepts(frames, error, kept ^ {frame}) for frame in range(70))


def test_a_near_tie_for_the_farthest_may_go_either_way(accepts):
    def bump(second):
        return [[0, 0], [4, 3], [4.01, second], [10, 0]]

    assert accepts(bump(3.0000002), 0.1, [0, 1, 3])
    assert accepts(bump(3.0000002), 0.1, [0, 2, 3])
    assert accepts(bump(3.0001), 0.1, [0, 2, 3])
    assert not accepts(bump(3.0001), 0.1, [0, 1, 3])


def test_a_near_tie_with_the_limit_may_go_either_way(accepts):
    frames = [[0, 0], [5, 1], [10, 0]]
    assert accepts(frames, 0.1, [0, 2])
    assert accepts(frames, 0.1, [0, 1, 2])
    assert not accepts(frames, 0.09999, [0, 2])
    assert not accepts(frames, 0.10001, [0, 1, 2])


def test_of_equal_frames_only_the_first_will_do(accepts):
    frames = [[0, 0], [5, 3], [5, 3], [10, 0]]
    assert accepts(frames, 0.1, [0, 1, 3])
    assert not accepts(frames, 0.1, [0, 2, 3])


def test_ends_that_coincide_split_for_any_difference(accepts):
    assert not accepts([[0], [1e-35], [0]], 1e9, [0, 2])
    assert accepts([[0], [1e-35], [0]], 1e9, [0, 1, 2])
    assert not accepts([[7], [7], [7]], 0, [0, 1, 2])


def test_a_wrong_result_among_endless_ties_is_still_refused(accepts):
    teeth = np.stack([np.arange(41), np.arange(41) % 2], axis=1)
    assert accepts(teeth, 0.001, range(41))
    assert not accepts(teeth, 0.001, set(range(41)) - {20})


def test_the_message_names_the_frame(keyframes):
    frames = np.float32([[0, 0], [5, 4], [10, 0]])
    with pytest.raises(AssertionError, match="frame 1 is the farthest, at 4 with a limit of 1,"):
        keyframes["check"]({"keep": np.uint8([1, 0, 1])}, frames, 0.1)
    with pytest.raises(AssertionError, match=r"keep\[1\] is 205"):
        keyframes["check"]({"keep": np.uint8([1, 205, 1])}, frames, 0.1)
