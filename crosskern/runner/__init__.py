"""Runs one test of ctest or meson on the board.

    python -m crosskern.runner --project FOLDER --board NAME [--at WHERE] -- BINARY [ARGUMENT...]

Importing the pipeline takes longer than a test's whole journey. So a full run leaves a ticket,
and while nothing that the ticket rests on has changed, later runs need only the ticket and ssh.
"""
