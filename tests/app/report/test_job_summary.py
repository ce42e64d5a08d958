"""What a step of GitHub Actions gets: annotations in its log, and a page of Markdown."""

import os

import pytest
from markdown_it import MarkdownIt
from samples import CLEAN, LOG, ROOT

from torchlint.app.report import job_summary


@pytest.fixture
def page(tree, monkeypatch):
    path = tree.write("../summary.md", "")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(path))
    return path


def check(tree):
    return tree.check("--output-format", "github")


def test_high_findings_come_first_and_the_page_lists_all(tree, page):
    for number in range(12):
        tree.write(f"a{number}.py", LOG)
    tree.write("z.py", ROOT)
    assert [line.split()[0] for line in check(tree).stdout.splitlines()] == ["::error"] + ["::warning"] * 12
    text = page.read_text("utf-8")
    assert all(text.index("z.py:6:12") < text.index(f"a{number}.py:5:12") for number in range(12))
    assert "13 findings in 13 files." in text


def test_only_the_github_format_adds_to_the_page(tree, page):
    tree.write("a.py", CLEAN)
    page.write_text("Earlier")
    tree.check()
    check(tree)
    assert page.read_text() == "Earlier\n## torchlint\n\n```text\nNo findings in 1 file.\n```\n"


@pytest.mark.skipif(os.name != "posix", reason="Windows allows no such name")
def test_source_text_and_file_names_are_no_markup(tree, page):
    markup = "````` <img src=x> [a](b) @someone"
    tree.write(f"\n```\n# {markup}.py", LOG.replace("log(x)", f"log(x)  # {markup}"))
    check(tree)
    tokens = MarkdownIt().parse(page.read_text("utf-8"))
    assert [token.type for token in tokens] == ["heading_open", "inline", "heading_close", "fence", "fence"]
    assert tokens[-1].content.count(markup) == 2


def test_a_page_that_would_be_too_large_keeps_the_surest_findings(tree, page, monkeypatch):
    monkeypatch.setattr(job_summary, "MOST_BYTES", 600)
    for number in range(20):
        tree.write(f"a{number}.py", LOG)
    tree.write("z.py", ROOT)
    check(tree)
    text = page.read_text("utf-8")
    assert len(text) <= 600
    assert "```text\nz.py:6:12: TL101" in text
    assert text.endswith(f"The log has the other {21 - text.count(': TL1')}.\n")
