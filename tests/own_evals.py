"""Result files as a team's own harness would leave them."""

from datetime import timedelta
from itertools import count

from monitor.clock import now

CASES = 40
BAD = range(16)
_names = count()


def junit(folder, failing=(), ago=timedelta(0), name=None, message="wrong", cases=CASES):
    tests = "".join(
        f'<testcase classname="evals" name="test_{n}" time="0.1">'
        + (f'<failure message="AssertionError: {message}"/>' * (n in failing))
        + "</testcase>"
        for n in range(cases)
    )
    path = folder / (name or f"report-{next(_names)}.xml")
    began = (now() - ago - timedelta(seconds=4)).isoformat()
    path.write_text(
        f'<testsuite name="evals" tests="{cases}" time="4" timestamp="{began}">{tests}</testsuite>'
    )
    return path


def use(project, **monitor):
    """Make the project's only monitor one without an endpoint."""
    del project.config["endpoints"]
    project.monitor.clear()
    project.save(**monitor)
    return project
