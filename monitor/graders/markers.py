"""The words and LaTeX with which a reply marks its answer."""

import re

TAIL = 20_000  # characters; answers come last, and this bounds the work on a runaway reply

_NOUN = """answer|antwort|réponse|respuesta|resposta|risposta|antwoord|odpowiedź|odpověď|svar(?:et)?
    |vastaus|válasz|răspuns(?:ul)?|cevap|yanıt|jawaban(?:nya)?|jibu|đáp\\ án|ответ|відповідь
    |απάντηση|उत्तर|উত্তর|الإجابة|الجواب|پاسخ|ה?תשובה"""
_ADJECTIVE = "finale?|corr?ec?t[ae]?|corretta|certa|giusta|esatta|đúng|الصحيحة?|النهائية?|הנכונה"
_IS = """is|(?:should|would|must)\\ be|ist|lautet|est|es|é|è|är|er|je|este|jest|adalah|là|ni|είναι
    |هي|هو|היא"""
_UNSPACED_NOUN = "答案|答え|正解|정답|답|คำตอบ"
_WRONG = ("wrong", "incorrect", "falsche", "mauvaise", "неправильный", "неверный")
_NOT_WRONG = "".join(rf"(?<!{word}\ )" for word in _WRONG)

# Each of these four is a part for a larger pattern, and carries its own flags.
ANSWER_IS = rf"""(?ix:{_NOT_WRONG}(?<!错误)(?<!错误的)
    (?:\b(?:{_NOUN})(?:\ (?:{_ADJECTIVE}))?[*_"]*\s{{0,9}}
        (?:[:=：]|[—–](?=\ )|(?:{_IS})\b(?!\s+(?:not|nicht)\b):?)
      |(?:{_UNSPACED_NOUN})[*_"]*\ ?(?:[:=：]|(?:应该|應該|应|就)?[是为為][:：]?|は、?|은|คือ))
    |<answer>)"""
# A line that holds only a title such as "## Final answer", up to where the text below it begins.
ANSWER_HEADING = rf"""(?imx:^(?:[^\w\n]|[\d_]){{0,12}}
    (?:(?:the|my|final|correct|right|best|short|richtige|最终|正确)\ ?){{0,3}}
    (?:{_NOUN}|{_UNSPACED_NOUN}|(?<=[tl]\ )(?:option|choice))(?:\ (?:{_ADJECTIVE}))?
    (?:[^\w\n]|_){{0,9}}\n(?:[-=]{{3,80}}\n)?\s{{0,9}}(?:[>•-]\ )?)"""
OR = r"(?:(?:or|oder|ou|o|oppure|lub|nebo|eller|veya|или|або|أو|या)\b|或者?|还是|または|또는)"
AND = r"(?:(?:and|und|et|y|e|en|и)\b|[&和与及と、])"

BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")
BRACE = re.compile(r"\\.|[{}]")
# `\boxed{3} or \boxed{4}` is one answer in two parts, and not a correction.
BETWEEN_BOXES = re.compile(rf"(?:[\s$,;]|\\[()]|\\text\{{|\}}|\\q?quad|{OR}|{AND}|\w ?=)*")
JOINER = re.compile(rf"[,;]|{OR}|{AND}")


def last_box(text: str) -> tuple[str, int] | None:
    """What the last box holds, and where it ends. One that is cut off holds nothing."""
    parts: list[str] = []
    end = 0
    for box in BOX.finditer(text):
        if box.start() < end:
            continue
        between = text[end : box.start()]
        if len(between) > 30 or not (BETWEEN_BOXES.fullmatch(between) and JOINER.search(between)):
            parts = []
        depth = 1
        for brace in BRACE.finditer(text, box.end()):
            depth += {"{": 1, "}": -1}.get(brace[0], 0)
            if not depth:
                break
        if depth:
            return "", len(text)
        parts.append(BOX.sub("{", text[box.end() : brace.start()]).strip())
        end = brace.end()
    return (", ".join(dict.fromkeys(parts)), end) if parts else None
