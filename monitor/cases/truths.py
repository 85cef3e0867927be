"""The field with the true answer, in files that may also hold a model's earlier one."""

from collections.abc import Collection, Sequence

from monitor.cases.fields import Fields
from monitor.cases.options import find_options
from monitor.domain.hashes import canonical
from monitor.domain.values import is_empty, structure_in
from monitor.errors import InputError
from monitor.graders.custom import Custom
from monitor.graders.grounding import Abstention, UngroundedUrls
from monitor.graders.refusal import Refusal
from monitor.graders.registry import BuiltGrader

# Without underscores, so that `groundTruth` is `ground_truth`.
CERTAIN = {
    *("groundtruth", "groundtruths", "groundtruthanswer", "truth", "trueanswer", "correctanswer"),
    *("referenceanswer", "referenceanswers", "referenceresponse", "referenceoutput"),
    *("expectedoutput", "expectedanswer", "expectedresponse", "goldanswer", "goldenanswer"),
}
DOUBTFUL = {"reference", "references"}  # may be a source or a ticket's number
EARLIER_REPLIES = ("response", "output", "actual_output")
EARLIER_ANSWERS = ("answer", "answers")


def is_truth(key: str) -> bool:
    return key.replace("_", "") in CERTAIN | DOUBTFUL


def find_truth(
    fields: Fields, checks: Sequence[BuiltGrader], variables: Collection[str]
) -> str | None:
    """The key of the field to take as the expected answer, where the file does not name it so."""
    keys = [key for key in fields.values if is_truth(key) and key not in variables]
    if not keys or fields.is_chosen("expected") or not any(map(_reads_expected, checks)):
        return None
    free, usual = fields.without_role(), fields.candidates("expected")
    keys = [key for key in keys if key in free]
    keys = [key for key in keys if key not in DOUBTFUL] or keys
    filled = [key for key in keys if not is_empty(fields.values[key])]
    if not keys or not set(usual) <= {*EARLIER_ANSWERS}:
        return None
    if not usual and find_options(fields):
        return None  # a question with options has its own names for the answer
    rivals = usual or [key for key in EARLIER_REPLIES if key in free and keys[0] in DOUBTFUL]
    distinct = {str(canonical(fields.values[key])): key for key in (*filled, *rivals)}
    if filled and len(distinct) > 1:
        first, second = (fields.names[key] for key in list(distinct.values())[:2])
        raise InputError(
            f"both '{first}' and '{second}' could be the expected answer, and one may be a model's "
            f"earlier reply; choose with `fields: {{expected: {first}}}`"
        )
    return None if rivals else (filled or keys)[0]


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
