from contextlib import closing
from datetime import timedelta

import pytest
from apprise.plugins import pagerduty
from sqlalchemy import func, select

from monitor.clock import now
from monitor.config.load import load_config
from monitor.monitors.roster import retire_missing
from monitor.store import deletion, leases, monitors, queue, tables
from monitor.store.migrate import open_database
from tests.workers import end_grace, synchronise


def name_it(project, name, **keys):
    project.config["monitors"] = {name: project.monitor | keys}
    project.save()
    return load_config()


def opened():
    return closing(open_database(load_config().settings.database, "write"))


def open_incidents(project):
    return [
        (one["id"], one["monitor"]) for one in project.json("incidents") if not one["resolved_at"]
    ]


def test_a_rename_keeps_the_incident_and_outlasts_a_worker_with_the_old_config(
    on_both, server, monkeypatch
):
    project, lease = on_both, timedelta(minutes=5)
    for region in list(pagerduty.PAGERDUTY_API_LOOKUP):
        url = f"http://{server.address}/hook/pd"
        monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, region, url)
    project.config["alerts"]["pager"] = "pagerduty://integrationkey@apikey"
    old = name_it(project, "m")
    project.regress()
    [(incident, _)], told = open_incidents(project), len(server.alerts_of())
    with opened() as database:
        with database.write() as connection:
            queue.request(connection, "m")
            under_way = queue.claim(connection, "m", lease)
        new = name_it(project, "n", renamed_from="m")
        assert project.run(name="n", code=1)["id"] == under_way.id
        assert list(synchronise(database, old, {})) == ["m"]
        assert not synchronise(database, new, {})
        with database.write() as connection:
            assert queue.add_slot(connection, "m", now()) is None
            assert [one.name for one in monitors.every(connection)] == ["n"]
            with pytest.raises(leases.LeaseLostError):
                leases.renew(connection, under_way, lease)
    assert open_incidents(project) == [(incident, "n")]
    assert len(server.alerts_of()) == told
    name_it(project, "m")
    assert "renamed_from: n" in project.cli("run", "m").err
    name_it(project, "n")
    project.json("baseline", "accept", "n")
    name_it(project, "o", renamed_from="n")
    project.run(name="o")
    pages = [(one["event_action"], one["dedup_key"]) for one in server.alerts_of(hook="pd")]
    assert pages == [(action, f"driftbell-m-{incident}") for action in ("trigger", "resolve")]


def test_a_late_key_unlearns_the_broken_model_and_delete_leaves_nothing(on_both, monkeypatch):
    project = on_both
    project.regress()
    with opened() as database:
        synchronise(database, name_it(project, "n"), {})
        end_grace(database)
        retire_missing(database, load_config(None))
        assert project.run(name="n")["verdict"] == "learning"
        assert not open_incidents(project)
        late = name_it(project, "n", renamed_from="m")
        assert "renamed_from" in project.cli("delete", "m", "--yes").err
        synchronise(database, late, {})
        assert [name for _, name in open_incidents(project)] == ["n"]
        project.run(name="n", code=1)

        assert "still configured" in project.cli("delete", "n", "--yes").err
        name_it(project, "other", renamed_from="never")
        project.run(name="other")
        preview = project.json("delete", "n", code=2)
        assert (preview["deleted"], preview["rows"]["results"]) == (
            False,
            40 * preview["rows"]["runs"],
        )

        def once(connection, name, delete_some=deletion.delete_some):
            if deletion.counts(connection, name)["runs"] < preview["rows"]["runs"]:
                raise KeyboardInterrupt
            return delete_some(connection, name)

        with monkeypatch.context() as patch:
            patch.setattr(deletion, "BATCH_RESULTS", 40)
            patch.setattr(deletion, "delete_some", once)
            assert project.cli("delete", "n", "--yes").code
        assert project.json("delete", "n", "--yes")["rows"]["runs"] == preview["rows"]["runs"] - 1
        with database.read() as connection:
            assert not any(deletion.counts(connection, "n").values())
            assert [one.name for one in monitors.every(connection)] == ["other"]
            assert monitors.successor(connection, "m") is None
            for table in (tables.replies, tables.grades, tables.cases):
                assert connection.scalar(select(func.count()).select_from(table)) == 40


@pytest.mark.parametrize(("other", "cause"), [("m", "still configured"), ("o", "only one can")])
def test_an_old_name_must_be_free_to_take(project, other, cause):
    heir = project.monitor | {"renamed_from": "m"}
    project.config["monitors"] = {"n": heir, other: dict(project.monitor if other == "m" else heir)}
    project.save()
    refused = project.cli("run", "n")
    assert refused.code == 2
    assert cause in refused.err
