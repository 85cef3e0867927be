import json

import pytest

from monitor.cases.load import load_evalset
from monitor.config.evalset import EvalSetSpec


@pytest.fixture
def load(tmp_path):
    def load(*records, **spec):
        is_table = isinstance(records[0], str)
        name = "cases.csv" if is_table else "cases.jsonl"
        (tmp_path / name).write_text("\n".join(records if is_table else map(json.dumps, records)))
        return load_evalset(EvalSetSpec(cases=name, **spec), tmp_path)

    return load
