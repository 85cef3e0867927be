"""A reload must not leave connections open, nor cut those that a run still uses."""

import threading

from tests.fakes import Handler
from tests.waiting import wait_for


def test_a_replaced_or_removed_endpoint_is_closed_once_its_run_is_done(project, server):
    connections, arrived, go_on = set(), threading.Event(), threading.Event()

    class KeepingAlive(Handler):
        protocol_version = "HTTP/1.1"

        def handle(self):
            connections.add(self)
            try:
                super().handle()
            finally:
                connections.remove(self)

        def reply(self, status, headers, *parts):
            length = {"content-length": str(sum(map(len, parts)))}
            super().reply(status, headers | length, *parts)

    def reload_and_wait(times):
        project.save()
        wait_for(lambda: service.log().count("the changed config is in use") == times)

    def closes():
        """Well before the 15 s after which the client drops an idle connection by itself."""
        return wait_for(lambda: not connections, seconds=8)

    server.RequestHandlerClass = KeepingAlive
    server.before_reply = lambda number: (arrived.set(), go_on.wait(60))
    project.write_cases(range(8))
    project.save(detect={"warmup": 0})
    service = project.serve()
    service.http.post("/api/v1/monitors/m/run")
    assert arrived.wait(60)
    project.endpoint["model"] = "other"
    reload_and_wait(1)
    go_on.set()
    [run] = wait_for(service.finished)
    assert (run["graded"], run["model"]) == (8, "fake")
    assert closes()

    service.http.post("/api/v1/monitors/m/run")
    wait_for(lambda: len(service.finished()) == 2)
    assert connections
    project.config["endpoints"] = {"new": project.endpoint}
    project.monitor["endpoint"] = "new"
    reload_and_wait(2)
    assert closes()
