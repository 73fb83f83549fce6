"""Runs every Python example in the README and the docs, and checks the output shown."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A `text` block straight after an example is what the example prints.
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.S | re.M)
LINK = re.compile(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)")


def words(text):
    return [line.split() for line in text.splitlines() if line.strip()]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    variables = {"__name__": "__main__"}
    for code, shown in EXAMPLE.findall(page.read_text("utf-8")):
        exec(compile(code, f"<{page.name}>", "exec"), variables)
        printed = capsys.readouterr().out
        if shown:
            assert words(printed) == words(shown)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    text = re.sub(r"```.*?```|`.*?`", "", page.read_text("utf-8"), flags=re.S)
    for name, anchor in LINK.findall(text):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_pages_made_from_the_code_are_up_to_date():
    for name, make in runpy.run_path(str(ROOT / "docs" / "make_api.py"))["PAGES"].items():
        assert make() == (ROOT / "docs" / name).read_text("utf-8"), "run python docs/make_api.py"
