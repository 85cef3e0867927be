"""Choosing the one model and prompt that a run is about."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from monitor.errors import InputError
from monitor.formats import shorten
from monitor.transfer.readers.report import Subject
from monitor.transfer.spool import Entry

ADVICE = "choose with the monitor's key `only: [NAME, ...]` (for import and backtest, --only NAME)"
LISTED = 20


class NoSuchNameError(InputError):
    """`only` names a model or a prompt that the files do not have."""


def choose(files: Sequence[Sequence[Entry]], only: Sequence[str]) -> set[Subject]:
    """Several suites may make a run, but only of one model, and each case under one prompt."""
    subjects = list(dict.fromkeys(entry.subject for entries in files for entry in entries))
    chosen = _named(subjects, only)
    rivals: defaultdict[object, set[Subject]] = defaultdict(set)  # by file, and by case
    for number, entries in enumerate(files):
        for entry in entries:
            if entry.subject in chosen:
                rivals[number].add(entry.subject)
                rivals[entry.case_hash].add(entry.subject)
    if len({one.model_names for one in chosen if one.model_names}) > 1:
        raise InputError(f"the results are of several models: {_listed(chosen)}; {ADVICE}")
    for own in rivals.values():
        if len({one.setup for one in own}) > 1:
            raise InputError(f"the results are of several prompts: {_listed(own)}; {ADVICE}")
    return chosen


def _named(subjects: list[Subject], only: Sequence[str]) -> set[Subject]:
    """A model's name leaves other models out, and a prompt's the other prompts of its suite."""
    for name in only:
        if not any(name in one.model_names + one.prompt_names for one in subjects):
            raise NoSuchNameError(
                f"no model or prompt is called '{name}'; the results are of {_listed(subjects)}"
            )
    wanted = set(only)
    models = {one for one in subjects if wanted.intersection(one.model_names)}
    prompts = {one for one in subjects if wanted.intersection(one.prompt_names)}
    suites = {one.suite for one in prompts}
    chosen = {
        one
        for one in subjects
        if (one in models or not models or not one.model_names)
        and (one in prompts or one.suite not in suites)
    }
    if not chosen:
        raise NoSuchNameError(f"`only` leaves no results; they are of {_listed(subjects)}")
    return chosen


def _listed(subjects: Iterable[Subject]) -> str:
    subjects = list(subjects)
    setups = {(one.suite, one.setup) for one in subjects}
    has_rival_prompts = len(setups) > len({suite for suite, _ in setups})
    names = set()
    for one in subjects:
        name = f"'{one.model_names[0]}'" if one.model_names else "an unnamed model"
        if one.prompt_names and (has_rival_prompts or len(setups) > 1):
            first, *others = one.prompt_names
            name += f" with '{first}'" + (f" ({shorten(others[0], 40)})" if others else "")
        names.add(name)
    return ", ".join(sorted(names)[:LISTED]) + (", ..." if len(names) > LISTED else "")
