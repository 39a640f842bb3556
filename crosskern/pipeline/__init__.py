"""The stages from source to verdict, which the tasks and the Python API share."""
