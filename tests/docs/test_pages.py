import re

import pytest
import typer.main
import yaml

from docs import generate
from monitor.cases.load import builtin_names, load_evalset
from monitor.cli.help import TASKS
from monitor.cli.main import app
from monitor.config.model import ConfigFile
from tests.docs.manual import GUIDE, PAGES, README, examples, name_of
from tests.shared import ROOT

every_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


def links(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text()):
        yield (page.parent / path).resolve() if path else page, anchor


def test_the_generated_reference_is_current():
    stale = [path.name for path, text in generate.pages().items() if path.read_text() != text]
    assert stale == [], "run `make docs`"


def test_help_lists_every_command_once_under_its_task(project):
    listed = [name for names in TASKS.values() for name in names]
    assert sorted(listed) == sorted(typer.main.get_command(app).commands)
    shown = project.cli("--help").out
    assert re.findall(r"^  ([a-z]+)  ", shown, re.M) == listed
    assert shown.index("Start here:") < shown.index("  init ") < shown.index("Handle an alert:")


def test_the_guide_is_short():
    assert sum(len(page.read_text().split()) for page in GUIDE) <= 12_000


def test_the_guide_lists_the_built_in_sets_with_their_sizes():
    rows = re.findall(r"^\| `([\w-]+)` \| (\d+) \|", (ROOT / "docs/eval-sets.md").read_text(), re.M)
    assert sorted(name for name, _ in rows) == sorted(builtin_names())
    assert dict(rows)["core"] == str(len(load_evalset("builtin:core", ROOT).cases))


@every_page
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.M)
            assert anchor in map(generate.anchor, headings), target


def test_every_page_is_in_a_table_of_contents():
    contents = [README, *ROOT.glob("docs/*/README.md")]
    linked = {target for page in contents for target, _ in links(page)}
    assert set(ROOT.glob("docs/**/*.md")) - linked == set()


@every_page
def test_configs_are_valid(page):
    for example in examples(page):
        if example.language == "yaml":
            ConfigFile.model_validate(yaml.safe_load(example.text))


@every_page
def test_commands_in_sentences_exist_with_their_options(page):
    for written in re.findall(r"`driftbell ([a-z][^`]*)`", page.read_text()):
        command, given = typer.main.get_command(app), written.split()
        while given and hasattr(command, "commands"):
            command = command.commands[given.pop(0)]
        known = {"--help", *(name for option in command.params for name in option.opts)}
        assert {word for word in given if word.startswith("-")} <= known, written
