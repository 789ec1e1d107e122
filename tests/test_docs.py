"""The docs' examples work, and their links lead somewhere."""

import re

import pytest

import cogloom
from support.shell import ROOT, write

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language, pages=PAGES[1:]):
    return [text for page in pages for text in re.findall(f"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)]


@pytest.mark.parametrize("text", blocks("yaml"), ids=lambda text: text[:20])
def test_a_graph_in_the_docs_passes_the_check(text):
    assert cogloom.load(write("example.yaml", text)).name


@pytest.mark.parametrize("text", blocks("python"), ids=lambda text: text[:20])
def test_a_program_in_the_docs_passes_its_own_assertions(text):
    assert "assert " in text
    exec(text, {"__name__": "example"})


def test_the_readme_shows_the_research_agent_as_it_is():
    assert blocks("yaml", PAGES[:1]) == [(ROOT / "graphs/research.yaml").read_text("utf-8")]


def test_every_public_name_is_in_the_reference():
    assert [
        name
        for name in cogloom.__all__
        if not getattr(cogloom, name) or name not in (ROOT / "docs/python.md").read_text("utf-8")
    ] == []


def test_every_link_leads_to_a_file_and_heading():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / (name or page.name)
            assert target.exists(), (page, name)
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target.read_text("utf-8").lower(), (page, anchor)
