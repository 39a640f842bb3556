def check(result):
    assert "  device 0" in result.stdout, "it lists no device"
    assert "failed with error" not in result.stdout, "the driver refused a query"
