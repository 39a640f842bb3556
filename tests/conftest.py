pytest_plugins = [
    "pytester",
    "tests.support.ssh",
]
