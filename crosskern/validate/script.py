"""Run a user's Python file: fresh from its text, beside its neighbours, off standard output."""

import importlib
import linecache
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any, TextIO, cast

from crosskern.errors import BadInput
from crosskern.places import shown
from crosskern.text import read_text

MOST_BYTES = 4 << 20

_turn = threading.RLock()  # sys.path and sys.modules belong to the whole process


class Script:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._folders = self.path.parents[:3]  # the program, its siblings' folder, the project
        self._module = ModuleType("reference")
        self._module.__file__ = str(self.path)
        self._modules = {"reference": self._module}
        text = read_text(path, MOST_BYTES)
        linecache.checkcache()
        importlib.invalidate_caches()
        with self.running("loading it"):
            code = compile(text, self.path, "exec", dont_inherit=True, optimize=0)
            exec(code, vars(self._module))

    @property
    def files(self) -> list[Path]:
        """Itself, and the user's modules that it has imported so far."""
        return [Path(module.__file__) for module in self._modules.values() if module.__file__]

    def function(self, name: str) -> Callable[..., Any] | None:
        found = getattr(self._module, name, None)
        return found if callable(found) else None

    def is_none(self, name: str) -> bool:
        return getattr(self._module, name, ...) is None

    def names(self) -> list[str]:
        return [name for name in vars(self._module) if self.function(name)]

    def where(self, name: str) -> str:
        """The line that defines a function."""
        code = getattr(self.function(name), "__code__", None)
        if code is None or not self._is_users(code.co_filename):
            return shown(self.path)
        return f"{shown(Path(code.co_filename))}:{code.co_firstlineno}"

    def blame(self, error: BaseException) -> tuple[str, str]:
        """The innermost of the user's lines that an exception passed through, and its text."""
        if isinstance(error, SyntaxError) and self._is_users(error.filename or ""):
            return f"{shown(Path(error.filename or ''))}:{error.lineno}", (error.text or "").strip()
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            if self._is_users(frame.filename):
                return f"{shown(Path(frame.filename))}:{frame.lineno}", frame.line or ""
        return shown(self.path), ""

    @contextmanager
    def running(self, what: str) -> Iterator[None]:
        """Whatever the user's code raises in this block is the user's error."""
        try:
            with _turn, self._imports(), _printing_to_stderr():
                yield
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # sys.exit(0) and pytest.skip must not pass for success
            where, line = self.blame(error)
            text = error.msg if isinstance(error, SyntaxError) else str(error)
            message = f"{what} raised {type(error).__name__}{text and ': ' + text}"
            raise BadInput(message, where=where, detail=line and f"    {line}") from error

    def _is_users(self, file: str) -> bool:
        path = Path(file)
        if "site-packages" in path.parts or path.is_relative_to(Path(__file__).parents[1]):
            return path.is_relative_to(self.path.parent)
        return path.is_relative_to(self._folders[-1])

    @contextmanager
    def _imports(self) -> Iterator[None]:
        """Neighbours are this script's alone: two programs may each have a helpers.py."""
        hidden = {name: sys.modules[name] for name in self._modules if name in sys.modules}
        before, wrote = set(sys.modules), sys.dont_write_bytecode
        first, *last = map(str, self._folders)
        # Always a new list: another thread may be in an import, partway through the present one.
        sys.path = [first, *sys.path, *last]
        sys.modules.update(self._modules)
        sys.dont_write_bytecode = True  # a .pyc misses an edit made within the same second
        try:
            yield
        finally:
            sys.dont_write_bytecode = wrote
            restored = list(sys.path)
            for folder in filter(restored.__contains__, (first, *last)):
                restored.remove(folder)
            sys.path = restored
            for name in set(sys.modules) - before:
                if self._is_users(getattr(sys.modules.get(name), "__file__", None) or ""):
                    self._modules[name] = sys.modules[name]
            for name in self._modules:
                sys.modules.pop(name, None)
            sys.modules.update(hidden)


class _ByThread:
    """Standard error for the thread that runs the script, standard output for the others."""

    def __init__(self) -> None:
        self._thread, self._stdout = threading.get_ident(), sys.stdout

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stderr if threading.get_ident() == self._thread else self._stdout, name)


@contextmanager
def _printing_to_stderr() -> Iterator[None]:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # child processes and C too
            sys.stdout.flush()
            saved = os.dup(1)
            stack.callback(os.close, saved)
            stack.callback(os.dup2, saved, 1)
            os.dup2(2, 1)
        stack.enter_context(redirect_stdout(cast(TextIO, _ByThread())))
        yield
