"""The ids of earlier replies, which show a cache that does not mark its hits."""

from collections import Counter
from collections.abc import Mapping


class ReplyIds:
    """The id of the latest reply to each question, by any name that stands for the question."""

    def __init__(self, latest: Mapping[str, str] | None = None) -> None:
        self.latest = dict(latest or {})
        self._questions = Counter(self.latest.values())  # how many have each id

    def earlier(self, question: str) -> str | None:
        """The id that a replay would have. None if ids do not tell this question from others."""
        known = self.latest.get(question)
        return known if known and self._questions[known] == 1 < len(self.latest) else None

    def note(self, question: str, reply_id: str | None) -> None:
        if reply_id is None:
            return
        if question in self.latest:
            self._questions[self.latest[question]] -= 1
        self.latest[question] = reply_id
        self._questions[reply_id] += 1
