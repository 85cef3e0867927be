"""Accepts, undos and acknowledgements, in any order and from pages that are out of date."""

import pytest

from monitor.errors import ConflictError
from monitor.store import decisions


def drop_and_accept(monitor, *shares):
    for share in shares:
        assert monitor.score(share).run(2) == "regressed"
        monitor.accept()


@pytest.mark.parametrize(("share", "runs"), [(0.4, 1), (0.68, 3)])
def test_a_drop_just_after_an_accept_alerts(monitor, share, runs):
    monitor.run(5)
    monitor.score(0.8).run()
    monitor.accept()
    assert monitor.score(share).run(runs) == "regressed"
    (incident,) = monitor.incidents("open")
    figures = incident.evidence.before, incident.evidence.after
    assert (incident.since_run, figures) == ("7", pytest.approx((0.8, share), abs=0.01))


@pytest.mark.parametrize("cost", [2.4, 6])
def test_a_rise_in_cost_just_after_an_accept_alerts(monitor, cost):
    monitor.run(5, cost_usd=1)
    monitor.run(2, cost_usd=2)
    monitor.accept()
    assert monitor.run(2, cost_usd=cost) == "regressed"


@pytest.mark.parametrize("share", [0.5, 0.93])
def test_an_accept_after_a_recovery_keeps_the_baseline(monitor, share):
    monitor.run(12)
    monitor.score(share).run(2)
    monitor.score(1).run()
    monitor.accept()
    assert monitor.run() == "healthy"
    assert monitor.score(0.93).run(2) == "regressed"


def test_an_accept_takes_the_level_that_is_shown_and_needs_no_learning(monitor):
    monitor.run(5)
    monitor.score(0.9).run(2)
    monitor.score(0.5).run()
    assert monitor.incidents()[0].evidence.present.level == pytest.approx(0.5)
    monitor.accept()
    assert [monitor.run() for _ in range(4)] == ["healthy"] * 4
    assert len(monitor.alerts("failure")) == 2


def test_an_old_page_cannot_accept_or_acknowledge_what_it_did_not_show(monitor):
    monitor.run(5)
    monitor.score(0.85).run()
    (shown,) = monitor.incidents()
    assert monitor.alerts()[0].next_steps[-1].command.endswith("--incident 1 --seen 6")
    monitor.score(0.35).run()
    with pytest.raises(ConflictError, match="has got worse"):
        monitor.accept(None, shown.id, shown.evidence.seen_run)
    with pytest.raises(ConflictError, match="has got worse"):
        monitor.acknowledge(shown.id, shown.evidence.run)
    monitor.score(0.7).run(2)  # which is better, and so is not told
    with pytest.raises(ConflictError, match=r"has changed. Now: accuracy is 70.0%.*--seen 8"):
        monitor.accept(None, shown.id, "7")
    assert monitor.acknowledge(shown.id, "7").acknowledged_at
    monitor.score(1).run()
    monitor.score(0.35).run(2)
    with pytest.raises(ConflictError, match="no longer open; incident 2 is open now"):
        monitor.accept(None, shown.id)
    assert monitor.accept(None, "2", "11").closed == ["accuracy"]


def test_accepts_are_undone_one_by_one_and_an_idle_one_uses_up_nothing(monitor):
    monitor.run(5)
    drop_and_accept(monitor, 0.8, 0.5)
    assert monitor.accept().closed == []
    assert monitor.undo().reopened == ["accuracy"]
    (reopened,) = monitor.incidents("open")
    assert (reopened.since_run, reopened.evidence.before) == ("8", pytest.approx(0.8))
    monitor.undo()
    (same,) = monitor.incidents("open")
    assert (same.id, same.since_run, same.evidence.before) == (reopened.id, "6", pytest.approx(1))
    with pytest.raises(ConflictError):
        monitor.undo()
    assert (monitor.score(0.8).run(4), monitor.score(1).run()) == ("regressed", "healthy")
    assert len(monitor.alerts("failure")) == 3


def test_undoing_an_earlier_accept_leaves_a_later_one_standing(monitor):
    monitor.run(5)
    drop_and_accept(monitor, 0.8, 0.5)
    assert (monitor.undo("1").reopened, monitor.run()) == ([], "healthy")
    with pytest.raises(ConflictError, match="no accept of incident 1"):
        monitor.undo("1")
    monitor.undo("2")
    assert "100.0% -> 50.0%" in monitor.alerts("failure")[-1].title


def test_an_undo_pages_nobody_if_the_model_has_recovered(monitor):
    monitor.run(5)
    drop_and_accept(monitor, 0.6)
    monitor.score(1).run()
    assert (monitor.undo().reopened, monitor.run()) == ([], "healthy")
    assert len(monitor.alerts("failure")) == 1


def test_one_incident_of_an_accept_of_several_can_be_taken_back(monitor):
    monitor.run(5, cost_usd=1)
    monitor.score(0.6).run(2, cost_usd=2)
    assert sorted(monitor.accept().closed) == ["accuracy", "cost"]
    monitor.run(cost_usd=2)
    assert monitor.undo("2").reopened == ["cost"]
    assert monitor.undo().reopened == ["accuracy"]
    with monitor.database.read() as connection:
        undone = decisions.undone(connection, monitor.name)
    assert [row.incidents for row in undone] == [["2"], ["1"]]
    stored, replayed = monitor.states()
    assert stored == replayed


def test_accepting_a_notice_does_not_accept_a_regression(monitor):
    monitor.run(10)
    monitor.cases[59] = False
    monitor.run(3)
    monitor.cases |= dict.fromkeys(range(20), False)
    monitor.run()
    assert monitor.accept("behaviour").closed == ["behaviour"]
    assert monitor.run() == "regressed"


def test_a_later_run_may_be_named_as_seen(monitor):
    monitor.run(5)
    monitor.score(0.6).run(3)
    assert monitor.acknowledge("1", "8").acknowledged_at
    assert monitor.accept(None, "1", "8").closed == ["accuracy"]


def test_an_accept_holds_if_a_replay_finds_its_drop_only_later(monitor):
    monitor.run(12)
    monitor.score(54 / 60).run()
    monitor.accept()
    monitor.run(6)
    monitor.cases |= dict.fromkeys(range(3), True)
    assert monitor.regrade(range(3)).opened == []
    assert (monitor.run(), len(monitor.alerts("failure"))) == ("healthy", 1)


def test_a_late_rename_goes_on_from_the_last_run_of_either_name(monitor):
    monitor.run(5)
    monitor.rename("n")
    monitor.run(2)
    monitor.rename("m")
    monitor.score(0.6).run(2)
    monitor.rename("n", "m")
    monitor.accept()
    stored, replayed = monitor.states()
    assert (stored, monitor.incidents("open")) == (replayed, [])
