"""Keeping the embeddings of expected answers in the database, between runs."""

from contextlib import suppress

from monitor.config.load import Config
from monitor.graders.similarity import Reference
from monitor.store import embeddings
from monitor.store.database import Database, DatabaseUnavailableError


class StoredReferences:
    """While the database is away, a reference is paid for again and the grading goes on."""

    def __init__(self, config: Config, database: Database) -> None:
        self._endpoints, self._database = config.endpoints, database

    async def find(self, endpoint: str, key: str) -> Reference | None:
        target = self._endpoints[endpoint].target
        try:
            return await self._database.reading(embeddings.find, target, key)
        except DatabaseUnavailableError:
            return None

    async def save(self, endpoint: str, key: str, reference: Reference) -> None:
        target = self._endpoints[endpoint].target
        with suppress(DatabaseUnavailableError):
            await self._database.writing(embeddings.save, target, key, reference)
