pytest_plugins = [
    "pytester",
    "tests.support.cli",
    "tests.support.emulator",
    "tests.support.ssh",
]
