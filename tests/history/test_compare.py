import html
import json
import re
from contextlib import closing

import numpy as np
import pytest

from monitor.domain.comparison import Change
from monitor.history.changed_cases import page_of_changes
from monitor.history.compare import compare_stored
from monitor.history.statistics import exact_p_value, interval, standard_error
from monitor.store.migrate import open_database
from tests.web.in_process import client_of


@pytest.mark.parametrize(
    ("cases", "tries", "before", "after"),
    [
        (12, (1, 1), 0.9, 0.6),
        (40, (1, 1), 0.95, 0.85),
        (40, (10, 1), 0.9, 0.8),
        (30, (5, 5), 1, 0.9),
    ],
)
def test_an_interval_agrees_with_its_test_and_holds_the_true_change(cases, tries, before, after):
    rng, held = np.random.default_rng(0), []
    tried_a, tried_b = (np.full(cases, times) for times in tries)
    for _ in range(150):
        a, b = rng.binomial(tried_a, before), rng.binomial(tried_b, after)
        changes, p_value = b / tried_b - a / tried_a, exact_p_value(a, tried_a, b, tried_b)
        low, high = interval(changes.mean(), standard_error(changes), p_value)
        assert (p_value < 0.05) == (high < 0 or low > 0)
        held.append(low <= after - before <= high)
    assert np.mean(held) >= 0.92


def test_rounding_does_not_carry_a_row_over_the_threshold():
    row = Change(change=-0.1, low=-0.1998, high=-0.0002, p_value=0.0497)
    assert row.shown == ("-10.0", "-20.0 to -0.02", "0.049")


def test_every_lost_case_has_both_answers_and_blind_text_is_held_back(project, server):
    project.run()
    project.save(evalset={"cases": "cases.jsonl", "blind": 0.4})
    server.wrong = range(25)
    project.cli("run", "m")
    database = open_database(f"sqlite:///{project.folder / 'driftbell.db'}", "read")
    with closing(database), database.read() as connection:
        lost = compare_stored(connection, "1", "2", None).lost_cases
        pages = [page_of_changes(connection, lost, at, reveal=False) for at in (None, "20")]
        revealed = page_of_changes(connection, lost, None, reveal=True).items
    cases = [case for page in pages for case in page.items]
    assert [one.change.case for one in cases] == [f"c{n}" for n in range(25)]
    assert {one.blind for one in cases} == {True, False}
    for one in cases:
        texts = one.a.output, one.b.output, bool(one.a.messages)
        assert texts == ((None, None, False) if one.blind else (one.a.case[1:], "no idea", True))
    assert all(one.a.output and one.b.output for one in revealed)
    with client_of(project, None) as client:
        more = re.search(
            r'href="([^"]*)#lost">More lost cases', client.get("/compare?a=1&b=2").text
        )
        assert ">c24<" in client.get(html.unescape(more[1])).text


def test_a_version_that_ran_two_eval_sets_gives_each_its_own_figures(on_both, server):
    server.wrong = range(10)
    on_both.run()
    on_both.write_cases(range(10, 20))
    on_both.run()
    [version] = on_both.json("versions")
    assert (version["accuracy"], version["evalset_count"]) == (0.8, 2)
    assert [(one["last_run"], one["accuracy"]) for one in version["evalsets"]] == [
        ("2", 1),
        ("1", 0.75),
    ]


def test_a_baseline_file_gives_the_figures_of_its_runs_or_says_what_it_lacks(project):
    def measures(comparison):
        return {one["name"]: one["a"] for one in comparison["measures"]}

    project.run(2)
    card = json.loads(project.cli("baseline", "export", "m").out)
    stored = measures(project.json("compare", f"runs:{','.join(card['runs'])}", 1))
    (file := project.folder / "baseline.json").write_text(json.dumps(card))
    assert measures(project.json("run", "m", "--against", file)["comparison"]) == stored
    file.write_text(json.dumps(card | {"figures": None}))
    older = project.json("run", "m", "--against", file)["comparison"]
    means = {name: value for name, value in stored.items() if not name.endswith("_ms")}
    assert measures(older) == pytest.approx(means)
    assert "Latency is left out" in older["summary"][-1]
    assert "there is no run '99'" in project.cli("compare", "runs:1,99", 2).err
    assert "did you mean 'fake-1'" in project.cli("compare", "fak-1", 2).err
