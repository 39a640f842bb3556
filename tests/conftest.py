pytest_plugins = [
    "pytester",
]
