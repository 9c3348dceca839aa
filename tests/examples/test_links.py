"""The manual's links lead somewhere, and the README leads to every page."""
import re

import pytest

from harness import ROOT

PAGES = sorted(str(path.relative_to(ROOT)) for pattern in ("*.md", "docs/*.md", "*/README.md")
               for path in ROOT.glob(pattern))


def prose(path):
    return re.sub(r"^```.*?^```$", "", path.read_text(), flags=re.M | re.S)


def anchors(path):
    """As GitHub makes them of the headings."""
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose(path), re.M)}


def resolves(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("name", PAGES)
def test_every_link_and_anchor_resolves(name):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(ROOT / name))
    assert [link for link in links if not resolves(ROOT / name, link)] == []


def test_the_readmes_table_has_every_page():
    rows = re.findall(r"^\| \[.*?\]\((docs/.*?)\) \|", prose(ROOT / "README.md"), re.M)
    assert sorted(rows) == [name for name in PAGES if name.startswith("docs/")]
