"""The field with the true answer, in files that may also hold a model's earlier one."""

import re
from collections.abc import Collection, Sequence

from monitor.cases.fields import ROLE_OF, Fields
from monitor.cases.options import find_options
from monitor.cases.prompts import names_in
from monitor.config.templates import name_key
from monitor.domain.hashes import canonical
from monitor.domain.values import RawCase, is_empty, structure_in, texts_in
from monitor.errors import InputError
from monitor.graders.custom import Custom
from monitor.graders.grounding import Abstention, UngroundedUrls
from monitor.graders.refusal import Refusal
from monitor.graders.registry import BuiltGrader

# Names are matched without underscores and brackets, so that `groundTruth` is `ground_truth`.
PREFIX = "(expected|reference|ideal|gold(en)?|groundtruth)"
ANSWER = "(answer|output|response|result|completion|reply|label)s?"
CERTAIN = re.compile(rf"{PREFIX}{ANSWER}|gold|groundtruths?|truth|(true|correct)answer")
# These may hold something else, as a reference may be a source or a ticket's number.
DOUBTFUL = re.compile(
    rf"references?|gt|{PREFIX}values?|{ANSWER}(groundtruth|gt|gold)"
    r"|(true|correct|gt|target|desired|human)(answer|output|response|completion|reply)s?"
)
# These say too little to be taken, but enough to cast doubt on an earlier reply.
POSSIBLE = re.compile(
    rf"label|{PREFIX}(?!.*(ids?|urls?|links?|sources?|contexts?|passages?|docs?|documents?)$).*"
)
EARLIER_REPLIES = ("response", "output", "outputs", "actual_output")
EARLIER_ANSWERS = ("answer", "answers")
WRAPPERS = ("answer", "output", "response", "result", "text", "content", "completion")


def is_truth(key: str) -> bool:
    return _is_named(CERTAIN, key) or _is_named(DOUBTFUL, key)


def may_be_truth(key: str) -> bool:
    return is_truth(key) or (key not in ROLE_OF and _is_named(POSSIBLE, key))


def _is_named(names: re.Pattern[str], key: str) -> bool:
    return names.fullmatch(re.sub(r"[_()]", "", key)) is not None


def truths_in(records: Sequence[RawCase]) -> list[str]:
    """The keys that some record fills beside an earlier reply, and that so count for them all."""
    found: dict[str, None] = {}
    for record in records:
        filled = [name_key(name) for name, value in record.values.items() if not is_empty(value)]
        if any(key in filled for key in (*EARLIER_REPLIES, *EARLIER_ANSWERS)):
            found |= dict.fromkeys(filter(may_be_truth, filled))
    return list(found)


def find_truth(
    fields: Fields,
    checks: Sequence[BuiltGrader],
    variables: Collection[str],
    *,
    in_file: Sequence[str],
    takes_reply: bool,
) -> str | None:
    """The key of the field to take as the expected answer, where the file does not name it so."""
    keys = [key for key in dict.fromkeys((*fields.values, *in_file)) if may_be_truth(key)]
    if not keys or fields.is_chosen("expected") or not any(map(_reads_expected, checks)):
        return None
    usual, free = fields.candidates("expected"), fields.without_role() - {*variables}
    if not set(usual) <= {*EARLIER_ANSWERS}:
        return None
    replies = [key for key in EARLIER_REPLIES if key in free]
    keys = [key for key in keys if key in free or (key not in fields.values and (usual or replies))]
    truths = [key for key in keys if is_truth(key)]
    certain = [key for key in truths if _is_named(CERTAIN, key)]
    if not keys or (usual and not truths):  # a `label` beside `answer` is mostly a category
        return None
    if not usual and find_options(fields):
        return None  # a question with options has its own names for the answer
    in_graders = names_in(*texts_in([check.spec for check in checks]))
    keys = certain or truths or [key for key in keys if key not in in_graders]
    rivals = usual or ([] if certain or not (truths or takes_reply) else replies)
    if not rivals and not truths:
        return None
    filled = [key for key in keys if not is_empty(fields.values.get(key))]
    # A gap in the column of truths is not filled from another column.
    compared = filled or [key for key in keys if rivals and (certain or key in in_file)]
    distinct = {str(canonical(fields.values.get(key))): key for key in (*compared, *rivals)}
    if compared and len(distinct) > 1:
        first, second = (fields.names.get(key, key) for key in list(distinct.values())[:2])
        raise InputError(
            f"both '{first}' and '{second}' could be the expected answer, and one may be a model's "
            f"earlier reply; choose with `fields: {{expected: {first}}}`"
        )
    return None if rivals else (filled or keys)[0]


def unwrapped(answer: object) -> object:
    """Tracers keep what a function returned, such as {answer: TEXT} or the whole conversation."""
    match answer:
        case {"messages": [*_, {"role": "assistant"} | {"type": "ai"} as last]}:
            return last
        case dict() if len(answer) == 1:
            ((name, inner),) = answer.items()
            if name_key(name) in WRAPPERS and isinstance(inner, str):
                return inner
    return answer


def _reads_expected(check: BuiltGrader) -> bool:
    """A user's function reads the field by its name, and to these others it is no answer."""
    is_of_conduct = isinstance(check.grader, Custom | Refusal | Abstention | UngroundedUrls)
    return not is_of_conduct and not {"expected", "pattern"} & check.spec.keys()


def without_earlier_reply(fields: Fields, variables: Collection[str]) -> Fields:
    """Beside the truth it is no part of the case, also as the assistant's last turn."""
    fields = fields.with_roles(fields.without_role().intersection(EARLIER_REPLIES) - {*variables})
    if len(fields.candidates("input")) == 1:
        match structure_in(fields.get("input")):
            case [*earlier, {"role": "assistant"}] if earlier:
                return fields.with_roles(input=earlier)
    return fields
