def check(result):
    assert "after: {4, 6}" in result.stdout, result.stdout
