"""Gather facts about a board, diagnose them without it, and plan what mends it."""
