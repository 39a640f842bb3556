"""Results as documents: an HTML page, a Perfetto trace and JUnit XML."""
