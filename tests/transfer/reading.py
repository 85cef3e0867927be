"""Reading result files in tests."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from monitor.errors import InputError
from monitor.transfer.result_files import ResultFiles

FILES = Path(__file__).parent / "result_files"


def read(*paths, **options):
    """A path may be the name of a fixture."""
    with ResultFiles(**options) as files:
        for path in paths:
            files.add(FILES / path)
        run = files.finish()
        batches = list(run.batches())
        return SimpleNamespace(
            results=[result for some, _ in batches for result in some],
            cases={case.hash: case for _, some in batches for case in some},
            config=run.config,
            time=run.time,
            warnings=run.warnings,
            content_hash=run.content_hash,
            spent_usd=files.spent_usd,
        )


def refusal(*paths, **options):
    with pytest.raises(InputError) as caught:
        read(*paths, **options)
    return str(caught.value)


def find(run, words):
    return next(result for result in run.results if words in result.case)


def loaded(name):
    return json.loads((FILES / name).read_text())


def written(folder, content, name="results"):
    if not isinstance(content, str | bytes):
        content = json.dumps(content)
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def suite(*tests, attributes=""):
    return f"<testsuite name='s' {attributes}>{''.join(tests)}</testsuite>"
