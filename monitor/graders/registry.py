"""Graders by name. A new one is a class and a line in this table."""

import hashlib
import json
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from monitor.domain.values import structure_in
from monitor.errors import InputError, suggest
from monitor.graders import promptfoo
from monitor.graders.base import NO_SCORE, Grader, same_name
from monitor.graders.choice import Choice
from monitor.graders.code import Code
from monitor.graders.custom import Custom, find_function
from monitor.graders.grounding import Abstention, Citations, UngroundedUrls
from monitor.graders.judge import Judge
from monitor.graders.math import Math
from monitor.graders.no_worse import NoWorse
from monitor.graders.number import Number
from monitor.graders.overlap import F1, Recall
from monitor.graders.refusal import Refusal
from monitor.graders.similarity import Similarity
from monitor.graders.structured import Json, Table
from monitor.graders.text import Contains, Exact, Regex
from monitor.graders.tools import BfclCalls, ToolCalls

# Users' pins and case hashes hold this number, so it never follows `Grader.revision`.
HASHED_VERSION = 1

GRADERS: dict[str, type[Grader]] = {
    "exact": Exact,
    "contains": Contains,
    "regex": Regex,
    "number": Number,
    "math": Math,
    "choice": Choice,
    "json": Json,
    "table": Table,
    "tool_call": ToolCalls,
    "citations": Citations,
    "abstention": Abstention,
    "ungrounded_urls": UngroundedUrls,
    "refusal": Refusal,
    "judge": Judge,
    "no_worse": NoWorse,
    "code": Code,
    "f1": F1,
    "recall": Recall,
    "similarity": Similarity,
}
# The reader of another tool's file names that tool under this key, to get its verdicts. Like a
# revision, it says how faithfully a check is made and not what is checked, so it is in no hash.
RULES = "rules of"
BY_RULES: dict[str, dict[str, type[Grader]]] = {
    "promptfoo": promptfoo.GRADERS,
    "BFCL": {"tool_call": BfclCalls},
}


class BuiltGrader(NamedTuple):
    """A grader with its options, and the plain form in which it is hashed and stored."""

    grader: Grader
    spec: dict[str, Any]


class Registry:
    """Builds each distinct grader of one eval set once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._built: dict[str, list[BuiltGrader]] = {}

    def checks(self, written: Any) -> list[BuiltGrader]:
        """From a name, a mapping with `type`, or a list of those."""
        key = json.dumps(written)
        if key not in self._built:
            written = structure_in(written)
            entries = written if isinstance(written, list) and written else [written]
            built = [self._build(entry) for entry in entries]
            names = Counter(one.grader.score_name for one in built if one.grader.gives_score)
            for name, graders in names.items():
                if graders > 1:
                    raise InputError(same_name(name))
            self._built[key] = built
        return self._built[key]

    def _build(self, entry: Any) -> BuiltGrader:
        options = {"type": entry} if isinstance(entry, str) else entry
        if not isinstance(options, dict) or not isinstance(options.get("type"), str):
            raise InputError("a grader is a name, or {type: name, ...options}, or a list of those")
        options = dict(options)
        name = options.pop("type").strip()
        kinds = GRADERS | BY_RULES.get(str(options.pop(RULES, None)), {})
        try:
            if ":" in name:
                function, file = find_function(name, self._folder)
                # An edited grader is a new grader, unless its `version` says otherwise.
                digest = hashlib.sha256(file.read_bytes().replace(b"\r", b"")).hexdigest()[:12]
                custom = Custom.model_validate({"version": digest, **options, "function": function})
                return BuiltGrader(
                    custom.of_type(name), {"type": name, **options, "version": custom.version}
                )
            name = name.lower().replace("-", "_").replace(" ", "_")
            if name not in GRADERS:
                raise InputError(f"there is no grader '{name}'{suggest(name, GRADERS)}")
            grader = kinds[name].model_validate(options).of_type(name)
        except ValidationError as failure:
            raise InputError(f"the grader '{name}' {_explain(name, failure)}") from None
        except ValueError as error:
            raise InputError(f"the grader '{name}' {error}") from None
        # Defaults are left out, so that a new option changes no hash.
        chosen = grader.model_dump(exclude_defaults=True, by_alias=True)
        return BuiltGrader(grader, {"type": name, **chosen, "version": HASHED_VERSION})


def _explain(name: str, failure: ValidationError) -> str:
    error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
    cause = error["msg"].removeprefix("Input ").removeprefix("Value error, ")
    if not error["loc"]:
        return cause
    option = str(error["loc"][0])
    if error["type"] == "extra_forbidden":
        if option == "threshold":
            return NO_SCORE
        known = [field.alias or key for key, field in GRADERS[name].model_fields.items()]
        return f"has no option '{option}'{suggest(option, known)}"
    if error["type"] == "missing":
        return f"needs the option '{option}'"
    return f"option '{option}' {cause}"
