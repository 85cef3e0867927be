"""A project whose grader gives scores, which a test sets case by case."""

from tests.fakes import chunk, events

GRADERS = """
from monitor.graders import Grade

def close(case, reply):
    return Grade(None, f"because of <i>{reply.text}", score=float(reply.text.split()[0]))

def passing(case, reply):
    return Grade(True, "", score=float(reply.text.split()[0]))
"""
MARKUP = "<img src=//example.invalid/x><script>alert(1)</script>"


def use_scores(project, cases=40, grader="close", **evalset):
    """The reply to case N is `server.score(N)` and some text. Its score is named `fit`."""
    (project.folder / "scoring.py").write_text(GRADERS)
    project.write_cases(range(cases))
    graders = [{"type": f"scoring:{grader}", "label": "fit"}]
    project.save(
        evalset={"cases": "cases.jsonl", "grader": graders, **evalset}, detect={"confirm": 0}
    )
    server = project.server

    def answer(body):
        number = int(body["messages"][-1]["content"].split()[-1])
        if (score := server.score(number)) is None:
            return 500, {}, b"{}"
        usage = {"prompt_tokens": 100, "completion_tokens": server.output_tokens}
        last = chunk("stop") | {"model": server.version, "usage": usage}
        return 200, {}, events(chunk(content=f"{score} reply-{number}. {MARKUP}"), last, "[DONE]")

    server.answer, server.score = answer, lambda number: 0.9


def run_scoring(project, score, name="m"):
    """Whatever detection makes of the run."""
    project.server.score = score if callable(score) else lambda number: score
    assert project.cli("run", name).code != 2
