pytest_plugins = [
    "pytester",
    "tests.support.cli",
    "tests.support.emulator",
    "tests.support.manifests",
    "tests.support.ssh",
    "tests.support.toolchains",
]
