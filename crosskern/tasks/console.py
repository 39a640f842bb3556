"""The `crosskern` command: the same tasks, with no tasks.py."""

from pathlib import Path

from invoke.exceptions import Exit, ParseError
from invoke.program import Program

from crosskern.errors import BadInput, suggest
from crosskern.tasks import ns


class Console(Program):
    def parse_collection(self) -> None:
        from crosskern.project import Project

        self.config.set_project_location(Project.around(Path.cwd()).root)
        self.config.load_project()
        super().parse_collection()

    def parse_tasks(self) -> None:
        try:
            super().parse_tasks()
        except ParseError as error:
            message = f"error: {error}"
            if str(error).startswith("No idea what"):
                word = str(error).split("'")[1]
                flags = error.context.flag_names() if error.context and word[:1] == "-" else None
                message = f"error: unknown task or flag '{word}'\nhint: "
                message += suggest(word, flags or ns.task_names)
            raise Exit(message, BadInput.exit_code) from None

    def print_version(self) -> None:
        from importlib.metadata import version

        print(f"crosskern {version('crosskern')}")


def main() -> None:
    Console(name="crosskern", binary="crosskern", namespace=ns).run()
