"""Users' files and values as the arrays that a program takes, and its outputs as files."""
