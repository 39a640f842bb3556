"""The manual's links lead somewhere, and its references are complete."""

import re
from pathlib import Path

import msgspec
import pytest

from crosskern.board import profile
from crosskern.program import schema
from crosskern.tasks import ns

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/README.md")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).replace(" ", "-").lower() for heading in headings}


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            goal = page.parent / file if file else page
            assert goal.exists() and (not anchor or anchor in anchors(goal)), (page, file, anchor)
    listed = set(re.findall(r"\(docs/([\w.-]+)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


def test_every_task_and_flag_is_in_the_reference():
    rows = dict(re.findall(r"^\| \[?`(\w+)`(.*)", (ROOT / "docs/tasks.md").read_text(), re.M))
    for name, task in ns.tasks.items():
        assert [f.spelling for f in task.flags if f"`--{f.spelling}`" not in rows[name]] == [], name


@pytest.mark.parametrize(("module", "page"), [(profile, "profiles.md"), (schema, "manifests.md")])
def test_every_key_is_in_the_reference(module, page):
    records = [each for each in vars(module).values() if isinstance(each, msgspec.StructMeta)]
    keys = {key for each in records for key in each.__struct_encode_fields__} - {"name"}
    text = (ROOT / "docs" / page).read_text()
    assert {key for key in keys if not re.search(rf"`\[*{key}\]*`", text)} == set()
