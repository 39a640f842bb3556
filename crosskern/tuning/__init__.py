"""Timing a program and choosing its tune values: statistics, the search, and what is stored."""
