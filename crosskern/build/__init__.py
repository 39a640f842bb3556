"""From sources to audited binaries for a board."""
