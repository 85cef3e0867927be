"""The cosine between the embeddings of a reply and of its reference."""

import asyncio
import math
from collections import defaultdict
from operator import mul
from typing import ClassVar, NamedTuple, Protocol

from monitor.domain.case import Case
from monitor.domain.grade import Grade
from monitor.domain.hashes import digest
from monitor.domain.reply import Reply
from monitor.domain.request import Request
from monitor.domain.values import is_empty
from monitor.graders.base import quoted
from monitor.graders.remote import Ask, Remote, with_cost_of

Vector = tuple[float, ...]  # of length 1, or all zeros

# Vectors of two models cannot be compared, and a model may be swapped under its name. What an
# endpoint makes of this text tells which model it serves.
SENTINEL = "Seven herons crossed the river."
SAME_MODEL = 0.1  # the distance between two embeddings of it: a cosine of 0.995. By judgement.
UNRELATED = 0.2  # a cosine that vectors of two models seldom reach
DIGITS = 6  # of a score; stored vectors hold no more


class Reference(NamedTuple):
    vector: Vector
    sentinel: Vector  # by the model that made the vector


class ReferenceStore(Protocol):
    async def find(self, endpoint: str, key: str) -> Reference | None: ...

    async def save(self, endpoint: str, key: str, reference: Reference) -> None: ...


class EmbeddingError(Exception):
    pass


class Embedder:
    """Makes the calls for one grade, and keeps their answers for its cost."""

    def __init__(self, grader: "Similarity", ask: Ask) -> None:
        self.endpoint, self.params, self._ask = grader.endpoint, grader.params, ask
        self.answers: list[Reply] = []

    @property
    def setup(self) -> str:
        return digest([self.endpoint, self.params])

    async def embed(self, text: str) -> Vector:
        answer = await self._ask(Request.to_embed(text, self.params))
        self.answers.append(answer)
        if answer.embedding is None:
            raise EmbeddingError(f"the embedding failed: {answer.error or answer.status}")
        length = math.hypot(*answer.embedding) or 1
        return tuple(one / length for one in answer.embedding)


class References:
    """The embeddings of expected answers, as one run knows them. Each is paid for once."""

    def __init__(self, store: ReferenceStore | None = None) -> None:
        self._store = store
        self._sentinels: dict[str, Vector] = {}  # by the embedder's setup
        self._locks = defaultdict[str, asyncio.Lock](asyncio.Lock)  # so that repeats share a call

    async def vector(self, embedder: Embedder, text: str) -> Vector:
        sentinel = await self.sentinel(embedder)
        if self._store is None:
            return await embedder.embed(text)
        key = digest([embedder.params, text], 32)
        async with self._locks[key]:
            stored = await self._store.find(embedder.endpoint, key)
            if stored and _is_same_model(stored.sentinel, sentinel):
                return stored.vector
            vector = await embedder.embed(text)
            if len(vector) == len(sentinel):
                await self._store.save(embedder.endpoint, key, Reference(vector, sentinel))
            return vector

    async def sentinel(self, embedder: Embedder, *, anew: bool = False) -> Vector:
        async with self._locks[embedder.setup]:
            if anew or embedder.setup not in self._sentinels:
                self._sentinels[embedder.setup] = await embedder.embed(SENTINEL)
            return self._sentinels[embedder.setup]


class Similarity(Remote):
    """Scores the cosine of the reply's embedding and the expected answer's, or the best of a list.
    A negative one counts as 0.
    """

    needs_reference: ClassVar[bool] = True

    def question(self, case: Case, reply: Reply) -> Request:
        return Request.to_embed(reply.text, self.params)

    def asked_once(self, case: Case) -> list[Request]:
        return [Request.to_embed(text, self.params) for text in self.references(case)]

    async def compare(self, case: Case, reply: Reply, ask: Ask, known: References) -> Grade:
        if not (texts := self.references(case)):
            return Grade(None, "the case has no reference")
        if is_empty(reply.text):
            return Grade(None, "the reply has no text", score=0.0)
        embedder = Embedder(self, ask)
        try:
            cosine, nearest = await _nearest(embedder, known, reply.text, texts)
        except EmbeddingError as error:
            return with_cost_of(embedder.answers, Grade(None, str(error)))
        score = round(min(max(0.0, cosine), 1.0), DIGITS)
        reason = f"has a cosine of {cosine:.2f} with {quoted(nearest)}"
        return with_cost_of(embedder.answers, Grade(None, reason, score=score))


async def _nearest(
    embedder: Embedder, known: References, reply: str, texts: list[str]
) -> tuple[float, str]:
    """Return the highest cosine, and its text. Raises EmbeddingError."""
    for _ in range(2):
        sentinel = await known.sentinel(embedder)
        given = await embedder.embed(reply)
        vectors = {text: await known.vector(embedder, text) for text in texts}
        cosines = [
            (sum(map(mul, given, vector)), text)
            for text, vector in vectors.items()
            if len(vector) == len(given)
        ]
        is_comparable = len(cosines) == len(vectors)
        if is_comparable and max(cosines)[0] >= UNRELATED:
            return max(cosines)
        # A swap in the middle of a run looks like an unrelated reply.
        if _is_same_model(sentinel, await known.sentinel(embedder, anew=True)):
            if not is_comparable:
                raise EmbeddingError("the endpoint's embeddings differ in length")
            return max(cosines)
    raise EmbeddingError("the endpoint's embeddings come from more than one model")


def _is_same_model(sentinel: Vector, other: Vector) -> bool:
    return len(sentinel) == len(other) and math.dist(sentinel, other) <= SAME_MODEL
