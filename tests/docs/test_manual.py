"""The manual cannot drift from the code. If one of these fails, run python docs/generate.py and read the change."""

import inspect
import re

import generate
import pytest
import snippets

import duckipw

ROOT = snippets.DOCS.parent
PAGES = [*ROOT.glob("*.md"), *snippets.DOCS.glob("*.md"), ROOT / "sql" / "README.md"]


@pytest.mark.parametrize("name", generate.PAGES)
def test_generated_pages_are_current(name):
    assert (snippets.DOCS / name).read_text(encoding="utf-8") == generate.PAGES[name]()


@pytest.mark.slow
@pytest.mark.parametrize("page", snippets.PAGES, ids=lambda page: page.stem)
def test_snippets_run_and_print_what_is_shown(page):
    assert snippets.with_output(page) == page.read_text(encoding="utf-8")


@pytest.mark.parametrize("function", [duckipw.fit, duckipw.cohort, duckipw.publish, duckipw.select_covariates])
def test_the_reference_has_every_argument(function):
    text = generate.function("f", function)
    assert [name for name in inspect.signature(function).parameters if f"`{name}`" not in text] == []


def test_links_lead_somewhere():
    def anchors(path):
        titles = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}

    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / (file or page.name)
            if not target.exists() or anchor and anchor not in anchors(target):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []
