"""What the benchmarks of the bundled kernels share: data on the device, and calls from C."""
