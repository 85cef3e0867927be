"""The web application of a project, without a process or a worker."""

from contextlib import contextmanager

from fastapi.testclient import TestClient

from monitor.asking.context import Context
from monitor.config.load import load_config
from monitor.service.health import Health
from monitor.store.migrate import open_database
from monitor.web.app import create_app
from monitor.web.guard import Guard
from monitor.web.site import Site

TOKEN = "open-sesame"


@contextmanager
def client_of(project, token=TOKEN, push_token=None):
    config = load_config(project.folder / "driftbell.yaml")
    context = Context(config, open_database(config.settings.database, "migrate"))
    site = Site(context, Health(60, context.stalls), Guard(token, push_token))
    with TestClient(create_app(site), "http://localhost", follow_redirects=False) as client:
        client.site = site
        yield client
    context.database.close()
