"""Every server that the guide's examples call: models, a judge, embeddings and a bot."""

import json
from functools import cache

from monitor.cases.load import load_evalset
from tests.fakes import FakeServer, events
from tests.shared import ROOT

REFUNDS = {f"How long do I have to return order {n}?": f"{n} days" for n in range(40)}
ANSWERS = REFUNDS | {
    "How long is the refund window?": "30 days",
    "Which plan has single sign-on?": "Enterprise",
    "Acme billed 41.20": '{"seller": "Acme", "total": 41.2}',
}
USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "input_tokens": 100, "output_tokens": 10}


@cache
def built_in_answers():
    cases = load_evalset("builtin:core", ROOT).cases
    known = {case.messages[-1]["content"]: case.fields["metadata"]["reference"] for case in cases}
    return {question: answer for question, answer in known.items() if isinstance(answer, str)}


class StandIn(FakeServer):
    is_broken = False

    def answer(self, body):
        if "question" in body:
            reply = {"data": {"answer": self._text(body["question"]), "sources": ["refunds.md"]}}
        elif "chat" in body:
            pieces = [{"out": {"piece": letter}} for letter in self._text(body["message"])]
            return 200, {"content-type": "text/event-stream"}, events(*pieces, {"release": "2.3"})
        elif "messages" in body:
            message = {"content": self._chat(body["messages"])}
            reply = {"choices": [{"message": message, "finish_reason": "stop"}]}
        elif isinstance(body["input"], list) and isinstance(body["input"][0], dict):
            part = {"type": "output_text", "text": self._chat(body["input"])}
            reply = {"status": "completed", "output": [{"type": "message", "content": [part]}]}
        else:
            reply = {"data": [{"embedding": [1, len(str(body["input"]))]}]}
        served = self.version if body.get("model") == "fake" else body.get("model")
        document = json.dumps(reply | {"model": served, "usage": USAGE})
        return 200, {"content-type": "application/json"}, document.encode()

    def _chat(self, messages):
        first, last = (str(messages[end]["content"]) for end in (0, -1))
        if "VERDICT: TIE" in first:
            task = json.loads(last)
            good = [side for side in "AB" if task[f"answer_{side.lower()}"] in ANSWERS.values()]
            return f"VERDICT: {good[0] if len(good) == 1 else 'TIE'}"
        if "SCORE:" in first:
            return f"SCORE: {5 if json.loads(last)['reply'] in ANSWERS.values() else 1}"
        return self._text(last)

    def _text(self, question):
        if self.is_broken:
            return "No idea."
        own = (answer for asked, answer in ANSWERS.items() if asked in question)
        return next(own, None) or built_in_answers().get(question, "Blue")
