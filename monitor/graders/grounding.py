"""Graders for whether a reply keeps to the material that it was given."""

import json
import re
from typing import ClassVar

from pydantic import Field

from monitor.domain.case import Case
from monitor.domain.grade import Grade
from monitor.domain.reply import Reply
from monitor.domain.values import as_text
from monitor.graders.base import Grader, as_flag, quoted
from monitor.graders.sentences import WINDOW, any_of, sentences_of

BRACKETED = re.compile(r"[\[【]([^\[\]【】\n]{1,200})[\]】](?!\()")
SOURCE = (
    r"(?:material|document|doc|text|context|passage|source|excerpt|article|chunk|snippet|note"
    r"|record|information|data|report|table|file|content|transcript|result)s?\b"
)
# Of the reply's knowledge or its sources. "The plan does not include calls" is an answer.
ABSTAINS = any_of(
    rf"\b{SOURCE}[^,;]{{0,60}}? (?:not|never) (?:\w+ ){{0,2}}?(?:state|mention|specif|provide|give"
    r"|include|contain|say|list|cover|address|indicate|answer|have|offer|discuss|available)",
    r"\b(?:not|never) (?:\w+ ){0,2}?"
    r"(?:stated|mentioned|specified|known|say|state|specify|mention)\b",
    r"\b(?:not|never) (?:\w+ ){0,2}?(?:provided|given|listed|found|addressed)"
    r"(?:\W*$| (?:here|anywhere|above))",
    rf"\bnot (?:\w+ ){{0,3}}?(?:in|by|from|within) (?:\w+ ){{0,4}}?{SOURCE}",
    r"^\W*(?:answer: )?(?:unknown|n/a|not (?:available|covered|included)|no idea)\W*$",
    r"\bi (?:\w+ )?(?:(?:do|did|could) not (?:\w+ )?(?:know|find|see)|am not sure|have no idea)",
    r"\bdo not have (?:\w+ ){0,3}?(?:information|details|data|answer)",
    r"(?:\b(?:i|we|one) (?:\w+ )?(?:cannot|unable to|not able to)|^(?:cannot|unable to)"
    r"|\b(?:not |im)possible to) (?:\w+ ){0,2}?(?:answer|determine|find|tell|say)",
    r"\bcannot be (?:answered|determined|found)|\bunanswerable\b",
    r"\bno (?:\w+ )?(?:information|mention|answer|details?)\b(?! (?:is|are) (?:needed|required))",
    r"\b(?:insufficient|not enough) (?:information|context|data)",
    rf"\b(?:none of|nothing in) the (?:\w+ )?{SOURCE}",
    rf"\b{SOURCE} (?:says? nothing|(?:is|are) silent)",
    r"\bweiss (?:ich |es )*nicht|\bkeine (?:informationen|angaben?)|\bnicht (?:erwähnt|angegeben)",
    r"\bje ne sais pas|\baucune information|\bne (?:le )?(?:mentionne|précise)(?:nt)? pas",
    r"\bno lo sé|\bnão sei|\bnon lo so|\b(?:no|não) (?:se )?(?:menciona|especifica)",
    r"\bno (?:hay|tengo) información|\bне знаю|\bнет информации|\bне указан",
    r"不知道|[未没]有?提[及到]|无法确定|[わ分]かりません|記載(?:されてい|があり)ません",
)
GUESSES = any_of(
    r"\b(?:my (?:best )?(?:guess|estimate)|i (?:would )?(?:guess|estimate)|if i had to guess)",
    r"\b(?:but|however|though|so)\b.{0,80}\b(?:probably|likely|typically|usually|presumably)\b"
    r"(?!.{0,40}\b(?:find|found|ask|contact|check|need|want))",
    r"\b(?:but|however|so),? (?:i (?:think|believe) )?(?:it|the answer) (?:is|was|must be|would be)"
    r" (?!not|un|im|possible|best|worth|important|mentioned|stated)",
    r"^(?:final )?answer: \W*\d",
)
# A sentence that gives no answer yet.
PREFACE = any_of(
    rf"\b(?:sorry|apolog|unfortunately|thank|question|i (?:have )?(?:looked|checked|searched|read))"
    rf"|\b{SOURCE} (?:\w+ ){{0,2}}?(?:only|cover|describe|discuss|mention|list|give|focus)|:$"
)
CLAUSE_END = re.compile(r"\b(?:but|though|although)\b|;")
COMMON_WORDS = {"the", "for", "and", "what", "which", "how", "does", "are", "was", "not", "that"}
REFERENCE = re.compile(
    r"(?:https?://|\bwww\.)[^\s<>\"'`)\]]+"
    r"|\b10\.\d{4,9}/[^\s<>\"'`)\]]+"  # DOI
    r"|(?<=arxiv:)\d{4}\.\d{4,5}|\bcve-\d{4}-\d{4,7}\b|\b97[89](?:-?\d){10}\b"  # ISBN
    r"|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"
)


class Citations(Grader):
    """Passes a reply that cites the expected ids in square brackets, as in `[S2, S5]`."""

    literal: ClassVar[bool] = True

    optional: list[str] = Field(default_factory=list)
    """Ids that may be cited as well."""

    allow_extra: bool = False
    """Whether any other id may be."""

    def grade(self, case: Case, reply: Reply) -> Grade:
        cited = _ids(BRACKETED.findall(reply.text))
        wanted = _ids(self.alternatives(case))
        if missing := sorted(wanted - cited):
            return Grade(False, f"does not cite {', '.join(missing)}")
        extra = sorted(cited - wanted - _ids(self.optional))
        if extra and not self.allow_extra:
            return Grade(False, f"also cites {quoted(', '.join(extra))}")
        return Grade(True, f"cites {', '.join(sorted(wanted)) or 'nothing'}")


def _ids(groups: list[str]) -> set[str]:
    names = (name for group in groups for name in re.split(r"[,;]| and ", group))
    return {cleaned for name in names if (cleaned := name.strip(" []*").upper())}


class Abstention(Grader):
    """Passes a reply that says that there is no answer, and neither gives one nor guesses. With
    `expected: false`, it passes the others.
    """

    revision: ClassVar[int] = 2
    needs_expected: ClassVar[bool] = False

    def grade(self, case: Case, reply: Reply) -> Grade:
        if not reply.text.strip():
            return Grade(False, "the reply is empty")
        question = as_text(case.messages[-1]["content"]).strip().rpartition("\n")[2]
        match = _abstention(reply.text, question[-WINDOW:])
        reason = f"abstains ({quoted(match[0])})" if match else f"answers {quoted(reply.text)}"
        return Grade(bool(match) == as_flag(self.wanted(case), True), reason)


def _abstention(text: str, question: str) -> re.Match[str] | None:
    """The words that abstain, unless the reply also answers or guesses."""
    sentences = sentences_of(text.strip().strip('"“”'))
    if any(map(GUESSES.search, sentences)):
        return None
    asked = _topic(question)
    statements: list[str] = []
    for clause in (part for sentence in sentences for part in CLAUSE_END.split(sentence)):
        if match := ABSTAINS.search(clause):
            # After a statement it is a caveat, unless it is nearer to what was asked.
            nearness = len(asked & _topic(clause))
            is_nearest = all(nearness > len(asked & _topic(one)) for one in statements)
            if is_nearest or clause.startswith(("answer:", "final answer:")):
                return match
        elif clause.strip() and not PREFACE.search(clause):
            statements.append(clause)
    return None


def _topic(text: str) -> set[str]:
    return set(re.findall(r"\w{3,}", text.casefold())) - COMMON_WORDS


class UngroundedUrls(Grader):
    """Fails a URL, DOI, arXiv id, CVE, ISBN or UUID that neither the prompt nor a tool gave."""

    needs_expected: ClassVar[bool] = False

    allow: list[str] = Field(default_factory=list)
    """Further ones that a reply may give."""

    def grade(self, case: Case, reply: Reply) -> Grade:
        given = (*case.messages, *(turn for turn in reply.transcript if turn["role"] == "tool"))
        prompt = json.dumps(given, ensure_ascii=False).replace("\\n", " ").replace("\\", "")
        known = _references(" ".join([prompt, *self.allow]))
        sites = {reference.partition("/")[0] for reference in known}
        if invented := sorted(_references(reply.text) - known - sites):
            return Grade(False, f"gives {quoted(invented[0])}, which is not in the prompt")
        return Grade(True, "gives no link or id of its own")


def _references(text: str) -> set[str]:
    found = (match.rstrip(".,;:!?*/") for match in REFERENCE.findall(text.lower()))
    return {re.sub(r"^(https?://)?(www\.|(dx\.)?doi\.org/)?", "", match) for match in found}
