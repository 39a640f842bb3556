"""A user's project outside the checkout, driven through real `invoke` processes."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest


class Ran:
    def __init__(self, done):
        self.code, self.stdout, self.stderr = done.returncode, done.stdout, done.stderr
        self.output = done.stdout + done.stderr

    @property
    def records(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


class UserProject:
    """Its home folder, and so the folder of the `local` board, is a temporary one."""

    def __init__(self, folder: Path):
        from crosskern.places import cache_folder

        self.root = folder / "project"
        self.home = folder / "home"
        self.home.mkdir(parents=True)
        self.write("tasks.py", "from crosskern.tasks import ns\n")
        self.env = {
            "HOME": str(self.home),
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
            "CROSSKERN_CACHE": str(cache_folder()),
            "CROSSKERN_SSH_CONFIG": os.devnull,
        }

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            dedent(content).lstrip("\n").encode() if isinstance(content, str) else content
        )
        return path

    def command(self, *words):
        return [sys.executable, "-m", "invoke", *map(str, words)]

    def start(self, *words, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, **options}
        # A suite that was started with `&` ignores Ctrl-C, and its children would too.
        options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        return subprocess.Popen(
            self.command(*words), cwd=self.root, env=os.environ | self.env, **options
        )

    def invoke(self, *words, code=0, stdin="", env=None):
        """Run `invoke WORDS`, and require that exit code (None: any) and no traceback."""
        done = subprocess.run(
            self.command(*words),
            cwd=self.root,
            env=os.environ | self.env | (env or {}),
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
        )
        ran = Ran(done)
        assert "Traceback (most recent call last)" not in ran.output, ran.output
        assert code is None or ran.code == code, f"exit {ran.code}\n{ran.output}"
        return ran


@pytest.fixture
def project(tmp_path):
    return UserProject(tmp_path)
