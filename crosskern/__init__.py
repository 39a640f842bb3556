"""Build, deploy, run and check GPU kernels on embedded Linux boards."""
