"""The web application of a project, without a process or a worker."""

from contextlib import contextmanager

from fastapi.testclient import TestClient
from pydantic import SecretStr

from monitor.asking.context import Context
from monitor.config.load import load_config
from monitor.service.health import Health
from monitor.store.migrate import open_database
from monitor.web.app import create_app
from monitor.web.guard import Guard
from monitor.web.site import Site

TOKEN = "open-sesame"


@contextmanager
def client_of(project, token=TOKEN, push_token=None, read_token=None):
    config = load_config(project.folder / "driftbell.yaml")
    context = Context(config, open_database(config.settings.database, "migrate"))
    tokens = {
        "token": token and SecretStr(token),
        "push_token": push_token and SecretStr(push_token),
        "read_token": read_token and SecretStr(read_token),
    }
    guard = Guard(config.settings.model_copy(update=tokens), context.database, "127.0.0.1")
    site = Site(context, Health(60, context.stalls), guard)
    with TestClient(create_app(site), "http://localhost", follow_redirects=False) as client:
        client.site = site
        yield client
    context.database.close()
