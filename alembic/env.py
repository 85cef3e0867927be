"""Run by monitor.store.migrate, which opens the transaction and holds the migration lock."""

from alembic import context

from monitor.store.migrate import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
