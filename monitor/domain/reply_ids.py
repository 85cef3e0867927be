"""The ids of earlier replies, which show a cache that does not mark its hits."""

from collections import Counter
from collections.abc import Iterable, Mapping

REMEMBERED = 8  # for each question, since every replica of a gateway may have a cache of its own


class ReplyIds:
    """The ids of the latest replies to each question, by any name that stands for the question."""

    def __init__(self, known: Mapping[str, Iterable[str]] | None = None) -> None:
        self.known = {name: list(dict.fromkeys(ids)) for name, ids in (known or {}).items()}
        self._questions = Counter(one for ids in self.known.values() for one in ids)

    def earlier(self, question: str) -> frozenset[str]:
        """The ids that a replay would have. Some servers give any question the same one."""
        if len(self.known) < 2:
            return frozenset()
        return frozenset(one for one in self.known.get(question, ()) if self._questions[one] == 1)

    def note(self, question: str, reply_id: str | None) -> None:
        if reply_id is None or reply_id in self.known.get(question, ()):
            return
        ids = self.known.setdefault(question, [])
        ids.append(reply_id)
        self._questions[reply_id] += 1
        if len(ids) > REMEMBERED:
            self._questions[ids.pop(0)] -= 1
