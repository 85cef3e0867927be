"""The embeddings of expected answers, under hashes that hold none of their text."""

import struct
from collections.abc import Sequence

from sqlalchemy import Connection, select

from monitor.graders.similarity import Reference
from monitor.store.database import put
from monitor.store.tables import embeddings


def find(connection: Connection, target: str, key: str) -> Reference | None:
    query = select(embeddings.c.vector, embeddings.c.sentinel)
    query = query.where(embeddings.c.target == target, embeddings.c.key == key)
    row = connection.execute(query).first()
    return Reference(_unpacked(row.vector), _unpacked(row.sentinel)) if row else None


def save(connection: Connection, target: str, key: str, reference: Reference) -> None:
    vector, sentinel = map(_packed, reference)
    put(connection, embeddings, target=target, key=key, vector=vector, sentinel=sentinel)


def _packed(vector: Sequence[float]) -> bytes:
    return struct.pack(f"<{len(vector)}f", *vector)


def _unpacked(packed: bytes) -> tuple[float, ...]:
    return struct.unpack(f"<{len(packed) // 4}f", packed)
