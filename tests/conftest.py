pytest_plugins = [
    "pytester",
    "tests.support.cli",
    "tests.support.emulator",
    "tests.support.gpu",
    "tests.support.manifests",
    "tests.support.ssh",
    "tests.support.toolchains",
]
