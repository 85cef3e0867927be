"""What commands open. Imported inside commands, since it is slow to import."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from monitor.config.load import Config, load_config
from monitor.config.settings import load_settings
from monitor.errors import InputError
from monitor.store.database import Connection, Database
from monitor.store.migrate import Access, open_database


def database_of(config_path: Path | None, access: Access) -> Database:
    return open_database(load_settings(config_path).database, access)


@contextmanager
def reading(config_path: Path | None) -> Iterator[Connection]:
    """Needs no config and no keys."""
    with closing(database_of(config_path, "read")) as database, database.read() as connection:
        yield connection


def config_if_valid(config_path: Path | None) -> Config | None:
    """For a command that reads history, which needs no config but says more with one."""
    try:
        return load_config(config_path)
    except InputError:
        return None


def config_and_database(config_path: Path | None) -> tuple[Config, Database]:
    """For a change to a database that exists, which the config's channels may have to hear of."""
    config = load_config(config_path)
    return config, open_database(config.settings.database, "read")


def write_file(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write the file: {error.strerror}", path) from None
