"""The manual's pages, and the examples in them."""

import re
import shlex
from typing import NamedTuple

from tests.shared import ROOT

README = ROOT / "README.md"
GUIDE = sorted(ROOT.glob("docs/*.md"))
PAGES = [README, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


class Example(NamedTuple):
    language: str
    text: str
    file: str | None  # as the sentence before it names it


def examples(page):
    found = re.findall(r"([^\n]*)\n\n```(\w*)\n(.*?)^```$", page.read_text(), re.S | re.M)
    assert len(found) * 2 == len(re.findall(r"^ *```", page.read_text(), re.M))
    return [
        Example(language, text, [None, *re.findall(r"`(\w+\.\w+)`", before)][-1])
        for before, language, text in found
    ]


def commands(script):
    return [line for line in script.replace("\\\n", " ").splitlines() if line.strip()]


def words(command):
    return shlex.split(command, comments=True)


def name_of(page):
    return str(page.relative_to(ROOT))
