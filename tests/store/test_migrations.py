import re
import subprocess
import sys

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect, text

from monitor.errors import InputError
from monitor.store.database import Database
from monitor.store.migrate import VERSION_TABLE, migrate, open_database, revisions
from monitor.store.tables import metadata


def test_the_tables_match_the_migrations(database):
    def ours(name, kind, _):
        return kind != "table" or not name.startswith("procrastinate_")

    options = {"include_name": ours, "version_table": VERSION_TABLE, "compare_type": True}
    with database.read() as connection:
        context = MigrationContext.configure(connection, opts=options)
        assert compare_metadata(context, metadata) == []


def test_a_new_sqlite_file_has_just_what_the_migrations_make(tmp_path):
    def schema(database):
        with database.read() as connection:
            query = text("SELECT sql FROM sqlite_master WHERE tbl_name != :own AND sql != ''")
            statements = connection.scalars(query, {"own": VERSION_TABLE}).all()
        database.close()
        # Each column and constraint apart, since a migration adds its columns at the end.
        parts = (re.split(r"[\n,]", one.replace('"', "").removesuffix(")")) for one in statements)
        return sorted(sorted(filter(None, map(str.strip, own))) for own in parts)

    migrated = Database(f"sqlite:///{tmp_path / 'migrated.db'}")
    with migrated.write() as connection:
        migrate(connection)
    assert schema(open_database(f"sqlite:///{tmp_path / 'new.db'}", "write")) == schema(migrated)


def test_several_processes_can_migrate_at_once(database_url):
    code = f"from monitor.store.migrate import *; open_database({database_url!r}, 'migrate')"
    processes = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    with open_database(database_url, "read").read() as connection:
        found = connection.scalars(text(f"SELECT version_num FROM {VERSION_TABLE}")).all()
    assert found == revisions()[-1:]


@pytest.mark.parametrize("access", ["read", "write", "migrate"])
def test_a_newer_database_is_refused_untouched(database, database_url, access):
    with database.write() as connection:
        connection.execute(text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'"))
    with pytest.raises(InputError, match="newer than this program"):
        open_database(database_url, access)
    with database.read() as connection:
        assert connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}")) == "9999"


def test_a_reader_creates_nothing_and_names_the_place(database_url, tmp_path):
    with pytest.raises(InputError) as refusal:
        open_database(database_url, "read")
    assert database_url.rpartition("/")[2] in str(refusal.value)
    assert list(tmp_path.iterdir()) == []


def test_another_applications_tables_are_left_alone(database_url):
    other = Database(database_url)
    with other.write() as connection:
        connection.execute(text("CREATE TABLE runs (distance INTEGER)"))
    with pytest.raises(InputError, match="another application"):
        open_database(database_url, "migrate")
    with other.read() as connection:
        assert inspect(connection).get_table_names() == ["runs"]


def test_only_an_explicit_upgrade_migrates_an_existing_postgres_database(postgres):
    url = postgres.new_database()
    with open_database(url, "write").write() as connection:
        connection.execute(text(f"UPDATE {VERSION_TABLE} SET version_num = '0001'"))
    with pytest.raises(InputError, match="driftbell db upgrade"):
        open_database(url, "write")
