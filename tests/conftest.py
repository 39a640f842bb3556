pytest_plugins = [
    "pytester",
    "tests.support.cli",
    "tests.support.ssh",
]
