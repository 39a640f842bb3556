"""The Invoke tasks. A project's tasks.py is `from crosskern.tasks import ns`."""

from importlib import import_module

from invoke.collection import Collection

from crosskern.tasks.command import Command
from crosskern.tasks.flags import SHARED

_MODULES = (
    "starting",
    "listing",
    "building",
    "deploying",
    "executing",
    "checking",
    "running",
    "testing",
    "watching",
    "timing",
    "doctoring",
    "shell",
    "adopt",
    "sysroot",
    "emulator",
)

ns = Collection("crosskern")
# Declaring the keys lets invoke.yaml and INVOKE_CROSSKERN_BOARD and its like set them.
ns.configure({"crosskern": {flag.name: False if flag.kind is bool else None for flag in SHARED}})
for _name in _MODULES:
    for _value in vars(import_module(f"{__name__}.{_name}")).values():
        if isinstance(_value, Command):
            ns.add_task(_value)
