import re
from typing import get_args

import pytest
import yaml
from pydantic import BaseModel

from monitor.cases.load import builtin_names
from monitor.config.evalset import EvalSetSpec
from monitor.config.model import ConfigFile
from monitor.config.settings import Settings
from monitor.graders.registry import GRADERS
from tests.shared import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def keys_within(kind):
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        for name, field in kind.model_fields.items():
            yield field.alias or name
            yield from keys_within(field.annotation)
    for part in get_args(kind):
        yield from keys_within(part)


def test_the_manual_names_every_key_variable_grader_and_set():
    names = {
        key for kind in (ConfigFile, EvalSetSpec, *GRADERS.values()) for key in keys_within(kind)
    }
    assert {"daily_usd", "tolerance"} < names
    names |= {*GRADERS, *builtin_names(), *map(str.upper, Settings.model_fields)}
    assert [name for name in names if not re.search(rf"(\b|_){name}[`:]", MANUAL)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_config_examples_are_valid():
    examples = re.findall(r"```yaml\n(.+?)```", MANUAL, re.S)
    assert examples
    for example in examples:
        ConfigFile.model_validate(yaml.safe_load(example))
