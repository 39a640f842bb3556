"""The `deploy`, `rollback` and `undeploy` tasks."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from crosskern.errors import CrosskernError
from crosskern.tasks.command import board_task, program_task
from crosskern.tasks.outcome import Outcome

if TYPE_CHECKING:
    from crosskern.pipeline.releasing import Deployment
    from crosskern.pipeline.target import Target
    from crosskern.project import Program


@board_task(example="invoke deploy --board rk3288 --at root@bench-3")
def deploy(target: "Target") -> Iterator[Outcome]:
    """Build, and put a release of each program on the board."""
    programs = target.programs()
    target.connect_early()
    from crosskern.pipeline.deploying import deploy_all

    try:
        results = deploy_all(target, programs)
    except CrosskernError as error:
        results = {program.name: error for program in programs}
    for program in programs:
        fields = {"program": program.name, "emulated": target.emulated}
        if isinstance(result := results[program.name], CrosskernError):
            yield Outcome.failed(result, fields)
        else:
            yield _deployed(program.name, result, fields)


def _deployed(name: str, deployment: "Deployment", fields: dict[str, Any]) -> Outcome:
    if deployment.changed:
        lines = [
            f"{name}: deployed release {deployment.release}, {deployment.sent_bytes:,} bytes sent",
            f"  {deployment.folder}/{deployment.record.executable}",
        ]
    else:
        lines = [f"{name}: release {deployment.release} is up to date, nothing sent"]
    if fields["emulated"]:
        lines[0] += " (emulated)"
    return Outcome(
        "\n".join(lines),
        {
            **fields,
            "release": deployment.release,
            "changed": deployment.changed,
            "sent_bytes": deployment.sent_bytes,
            "folder": deployment.folder,
            "links": deployment.record.links,
        },
    )


@program_task(example="invoke rollback --program equalize")
def rollback(target: "Target", program: "Program") -> Outcome:
    """Return to the release before, and run that until the next `deploy`."""
    from crosskern.pipeline import deploying

    before, after = deploying.rollback(target, program)
    return Outcome(
        f"{program.name}: rolled back from release {before} to {after}",
        {"program": program.name, "release": after, "rolled_back_from": before},
    )


@board_task(example="invoke undeploy --board rk3288")
def undeploy(
    target: "Target",
    *,
    all_projects: Annotated[bool, "Also other projects' and users' in this account."] = False,
) -> Outcome:
    """Remove all that this project put on the board, or with --program just that program."""
    from crosskern.pipeline import deploying

    named = [program.name for program in target.programs()] if target.wanted_programs else []
    removed = deploying.undeploy(target, named, all_projects=all_projects)
    names = [shelf.rpartition("/")[2] for shelf in removed.shelves]
    lines = [f"removed {', '.join(names)}" if names else "no release was deployed"]
    lines += (f"kept {path}: it holds files that crosskern did not make" for path in removed.left)
    lines += (f"kept {path}: a program is at work there" for path in removed.running)
    if removed.journal:
        lines.append(
            f"system fixes remain on the board, and so does their journal, {removed.journal}\n"
            "`invoke doctor --undo undeploy` takes them back"
        )
    kept = [*removed.left, *removed.running]
    fields = {"removed": names, "kept": kept, "system_fixes_remain": bool(removed.journal)}
    return Outcome("\n".join(lines), fields)
