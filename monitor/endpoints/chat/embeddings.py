"""OpenAI's embeddings API, which is served beside its chat APIs."""

import math
import re

from monitor.domain.request import Request
from monitor.endpoints.attempt import Draft, Usage, tokens
from monitor.endpoints.chat.wire_format import Json, WireFormat, merge, read_cost
from monitor.endpoints.errors import from_event

APIS = ("openai", "openai-responses")


class Embeddings(WireFormat):
    def path(self) -> str:
        return (
            re.sub(r"/(chat/completions|responses|embeddings)$", "", self.base_path) + "/embeddings"
        )

    def body(self, request: Request) -> Json:
        texts = [message.text for message in request.messages]
        return merge({"model": self.config.model, "input": texts}, request.params)

    def read(self, document: Json, draft: Draft) -> None:
        if document.get("error"):
            raise from_event(document)
        (entry,) = document["data"]
        numbers = entry["embedding"]
        if not numbers or any(type(one) not in (int, float) for one in numbers):
            raise ValueError("the embedding is not a list of numbers")
        # Through text, since an integer too large for a float would raise OverflowError.
        draft.embedding = tuple(one if type(one) is float else float(str(one)) for one in numbers)
        if not math.isfinite(math.hypot(*draft.embedding)):
            raise ValueError("the embedding is not finite")
        draft.name_model(document.get("model"))
        if usage := document.get("usage"):
            sent = tokens(usage.get("prompt_tokens") or usage.get("total_tokens"))
            draft.count(Usage(input=sent, output=0), None)
            read_cost(usage, draft)
        draft.finish("stop", "ok")
