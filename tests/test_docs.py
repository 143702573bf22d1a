"""The docs name every setting and kind, and their links lead somewhere."""

import re

import pytest

from gateway.config import Config
from gateway.core.section import adapter
from gateway.detectors.registry import KINDS
from tests.support import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "models/README.md"])


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_setting_is_on_one_page():
    schema, text = adapter(Config).json_schema(), (ROOT / "docs/configuration.md").read_text()
    keys = {key for section in (schema, *schema["$defs"].values()) for key in section.get("properties", ())}
    assert [key for key in keys if not re.search(rf"`[\[\w.]*\b{key}\b", text)] == []


def test_every_kind_is_listed():
    text = (ROOT / "docs/alerts.md").read_text()
    assert [name for name in KINDS if f"`{name}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for name, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{name}#{anchor}"
