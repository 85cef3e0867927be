"""Finding the letter that a reply picks in a multiple-choice question."""

import re
import unicodedata
from typing import ClassVar

from monitor.domain.case import Case
from monitor.domain.grade import Grade
from monitor.domain.reply import Reply
from monitor.graders.base import Grader, quoted
from monitor.graders.markers import AND, ANSWER_HEADING, ANSWER_IS, OR, TAIL

BRACKETS = str.maketrans("【「『«“】」』»”", "((((()))))")
DECORATION = re.compile(r"[*_`$]|\\(?:text|mathrm|mathbf|textbf)\b|\\(?=[()\[\]])")
OPTION = (
    r"(?:option|choice|letter|opción|opção|opzione"
    r"|alternativa|letra|lettre|вариант|[选選][项項])"
)
MARKER = re.compile(
    rf"""(?:{ANSWER_IS}|\\boxed
      |\b(?:correct|best|right|my|final)\ (?:option|choice|pick)"?\ ?
        (?:[:=]|(?:is|[sw]h?ould\ be)\b:?)
      |\b(?:lösung|{OPTION}\ corr?e[ct]?t[ae])\ ?(?::|(?:ist|est|es|é|è)\b)
      |(?<!if\ )\b(?:I|we)(?:['’]d|['’]ll|\ will|\ would)?\ (?:pick|choose|select|go\ with)\b:?
      |\b(?:ich\ wähle|wähle\ ich|je\ choisis|elijo|escolho|scelgo|выбираю)\b
      |[解回]?答\ ?:|正确的?选项[是为:]|(?:故|所以|因此|应该?|我|答案)[选選][择擇]?:?
    )\s*(?:(?:the|la|die|a|l['’])\ ?(?={OPTION}|(?-i:(?<=\ )[A-Z]\b(?![-\ ]\w))))?
    (?:{OPTION}\ ?)?""",
    re.I | re.X,
)
# Chinese, Japanese and Korean put no space after a letter, so their characters end a word.
IN_A_WORD = r"[^\W\u2e80-\ud7af]"
LETTER = re.compile(rf"[\s(\[{{\"']*([A-Za-z])(?!{IN_A_WORD}|['’]\w|[-.][A-Za-z0-9])")
IN_A_FORMULA = re.compile(r"\((?![\u2e80-\ud7af])|[ \t]*[=+^/<>×](?!/answer)| *- *\d")
SECOND_PICK = re.compile(
    rf"""[)\]}}]?\ *(?:(?:[,/(]|{OR}|{AND}|maybe|possibly|perhaps|(?i:{OPTION})
      |\\boxed\{{)\ *){{1,4}}
    [A-HJ-Z](?:[)}}.,。、]|(?=[\u2e80-\ud7af])|\ *$|\ +(?:{OR}|{AND}|are\b))
    (?!\ ?(?:is|are|and\ \(?[A-Z]\)?\ are)?\ ?(?:wrong|incorrect|not|错误|不))""",
    re.X | re.M,
)
# After one of these, a capital such as A or I is a pick, not an article or a pronoun.
AFTER_A_PICK = re.compile(
    r" +(?:because|since|as|is|which|given|due|based|ist|weil|est|car(?= (?:l|c|il))|es|porque|है)\b"
)
DENIED_AFTER = re.compile(
    r"[)\]]? ?(?:(?:is|ist|est|es) (?:too|not|wrong|incorrec|false|falsch|nicht|zu |faux|fausse)"
    r"|(?:is|does|can|could)(?:n['’]t| ?not)|n['’]est|no es|是?错|不正确|不对|ではな)"
)
DENIED_BEFORE = re.compile(
    r"(?:\b(?:not|never|nicht|pas|не|eliminate|exclude|rule out)|n['’]t|不是|不选|排除)"
    rf"(?: (?:be|pick|choose|select|{OPTION}))* ?\(?$",
    re.I,
)
NAMED = re.compile(rf"(?<!{IN_A_WORD})(?:\((?=[A-Z]\))|(?i:{OPTION}) ?)([A-Z])(?!{IN_A_WORD})")
IS_RIGHT = re.compile(
    rf"(?<!{IN_A_WORD})(?<![Ii]f )([A-Z])\)? ?(?:is (?:the )?(?:correct|right|best|answer)"
    r"|ist (?:richtig|korrekt)|est correcte?|es correct[ao]|是正确|正确|が正解)"
    r"(?![a-z]|[^\n.]{0,20}\?)"
)
BOLD = re.compile(r"(?<=\S) ?\*\*\(?([A-Z])[.)]?\*\*\W*$")
OPTION_LINE = re.compile(r"^\W{0,3}[A-Z][.):]", re.M)
# A dash or a bracket may also begin a formula or a list, so it counts only in a lone last line.
HEADED = re.compile(
    rf"{ANSWER_HEADING}(?i:{OPTION} ?)?\(?([A-Z])"
    r"(?:[.):](?!\w).*| *$|(?: [-–—] | \()(?!.*\b[A-Z]\b).*\Z)",
    re.M,
)
NEXT_SECTION = re.compile(r"^(?!\W{0,3}[A-Z][.):])(?:#|.*[:?] *$)", re.M)


class Choice(Grader):
    """Passes a reply that picks the letter, and no other beside it. Markers such as `Antwort:`,
    `答案：` and a heading `## Answer` count.
    """

    revision: ClassVar[int] = 3

    def check(self, case: Case) -> None:
        super().check(case)
        for answer in self.alternatives(case):
            if find_letter(answer) is None:
                raise ValueError(f"needs a letter such as B or (B), not {quoted(answer)}")

    def grade(self, case: Case, reply: Reply) -> Grade:
        letters = [find_letter(answer) or "" for answer in self.alternatives(case)]
        picked = find_letter(reply.text)
        if picked in letters:
            return Grade(True, f"picked {picked}")
        got = f"got {picked}" if picked else "but the reply picks no single letter"
        return Grade(False, f"expected {' or '.join(letters)}, {got}")


def find_letter(text: str) -> str | None:
    """The last marked letter, else one that ends, is called right, is headed, or has no rival."""
    styled = unicodedata.normalize("NFKC", text[-TAIL:]).translate(BRACKETS).strip()
    text = DECORATION.sub("", styled).replace("\r", "").strip()
    for marker in reversed(list(MARKER.finditer(text))):
        rest = text[marker.end() : marker.end() + 300]
        if not (match := _letter_at(rest)) or _heads_a_list(marker[0], rest):
            continue
        return None if _is_one_of_several(text, marker.end() + match.start(1)) else match[1].upper()
    last_line = text.rpartition("\n")[2]
    if len(last_line.strip("()[].。 ")) == 1:
        match = _letter_at(last_line)
        return match[1].upper() if match else None
    bold = BOLD.search(styled[-300:])
    closing = [text.rindex(bold[1])] if bold else []
    called_right = [match.start(1) for match in IS_RIGHT.finditer(text)]
    named = [match.start(1) for match in NAMED.finditer(text)]
    if len(OPTION_LINE.findall(text)) < 2 and (leading := _letter_at(text)):
        named.append(leading.start(1))
    for places in (called_right, closing, _below_heading(text)):
        if letters := {text[at] for at in places if _stands(text, at)}:
            return letters.pop() if len(letters) == 1 else None
    # Ruling one option out does not pick another, so a denied letter is still a rival.
    if len({text[at].upper() for at in named}) == 1 and all(_stands(text, at) for at in named):
        return text[named[0]].upper()
    return None


def _letter_at(text: str) -> re.Match[str] | None:
    if not (match := LETTER.match(text)):
        return None
    letter, rest = match[1], text[match.end() :]
    if SECOND_PICK.match(rest):
        return match
    if IN_A_FORMULA.match(rest) or DENIED_AFTER.match(rest):
        return None
    could_be_a_word = letter in "AIOUY" or letter.islower()
    if could_be_a_word and re.match(f" +{IN_A_WORD}", rest) and not AFTER_A_PICK.match(rest):
        return None
    return match


def _heads_a_list(marker: str, rest: str) -> bool:
    """As when "Answer:" is a heading, and each option is then discussed in turn."""
    lines = rest.split("\n", 2)[:2]
    return "\n" in marker and len(lines) == 2 and all(map(OPTION_LINE.match, lines))


def _below_heading(text: str) -> list[int]:
    """Where the letter below the last "## Answer" is, unless the options are discussed there."""
    if not (headed := list(HEADED.finditer(text))):
        return []
    last = headed[-1]
    section = NEXT_SECTION.search(text, last.end())
    rivals = OPTION_LINE.finditer(text, last.end(), section.start() if section else len(text))
    is_discussed = any(_stands(text, rival.end() - 2) for rival in rivals)
    is_denied = DENIED_AFTER.search(text, last.end(1), last.end())
    return [] if is_discussed or is_denied else [last.start(1)]


def _is_one_of_several(text: str, at: int) -> bool:
    before = text[max(0, at - 30) : at]
    joined = rf"\b[A-Z](?![a-z])[)}}]? ?(?:{OR}|{AND}|nor|/) ?(?:\(|\\boxed\{{)?$"
    follows = re.search(joined, before)
    return bool(follows or SECOND_PICK.match(text, at + 1))


def _stands(text: str, at: int) -> bool:
    denied = DENIED_BEFORE.search(text[max(0, at - 40) : at]) or DENIED_AFTER.match(text, at + 1)
    return not denied and not _is_one_of_several(text, at)
