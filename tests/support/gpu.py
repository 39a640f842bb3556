"""Tests marked `gpu` are skipped on a machine without an NVIDIA GPU."""

import pytest


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        from crosskern.validate.sanitizer import has_gpu

        if not has_gpu():
            pytest.skip("no NVIDIA GPU")
