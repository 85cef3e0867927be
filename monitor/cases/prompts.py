"""From a record and the set's templates to the messages that are sent."""

from typing import Any

from monitor.cases.fields import Fields
from monitor.config.evalset import EvalSetSpec
from monitor.config.templates import PLACEHOLDER, fill, name_key, paths_in, steps_of, value_at
from monitor.domain.values import as_text, is_empty, structure_in
from monitor.errors import InputError

ChatMessage = dict[str, Any]

ROLES = ("system", "developer", "user", "assistant", "tool")
TEXT_TYPES = ("text", "input_text")
MEDIA_TYPES = ("image_url", "image", "input_image", "input_audio", "file", "input_file", "document")
MEDIA_KEYS = {"image", "inlineData", "inline_data", "fileData", "file_data"}  # of untyped parts


def build_messages(
    fields: Fields, spec: EvalSetSpec, options: str | None = None
) -> tuple[ChatMessage, ...]:
    """The `options` of a multiple-choice question follow the input, or else the template."""
    variables = dict(fields.values)
    if (chunks := fields.get("chunks")) is not None:
        variables["context"] = best_chunks(structure_in(chunks), spec.chunk_budget)
    given = _input(fields, spec)
    *earlier, last = _as_messages(given, spec)
    content = last["content"]
    inputs = set[str]()  # the names by which a template can ask for the input
    if given is not None:
        inputs.add(fields.candidates("input")[0])
        if "input" not in variables:
            inputs.add("input")
    if options and (spec.prompt is None or inputs & names_in(spec.prompt)):
        content, options = _followed_by(content, options), None
    variables |= dict.fromkeys(inputs, _text_of(content))
    if spec.prompt is not None:
        # Images stand where the template first names the input, or else at its end.
        named = (
            one for one in PLACEHOLDER.finditer(spec.prompt) if name_key(one["name"]) in inputs
        )
        if not (media := _media_in(content)):
            content = _render(spec.prompt, variables, fields)
        elif slot := next(named, None):
            halves = spec.prompt[: slot.start()], spec.prompt[slot.end() :]
            before, after = (_render(half, variables, fields) for half in halves)
            content = _between(before, content, after)
        else:
            content = _between(_render(spec.prompt, variables, fields), media, "")
    elif given is None:
        raise fields.missing("input")
    elif chunks is not None:
        context = f"{variables['context']}\n\n"
        has_media = _media_in(content)
        content = _between(context, content, "") if has_media else context + _text_of(content)
    last = last | {"content": _followed_by(content, options) if options else content}
    shared = _render(spec.system or "", variables, fields)
    own = None if "system" in variables_in(spec) else fields.get("system")
    system = [{"role": "system", "content": as_text(text)} for text in (shared, own) if text]
    return (*system, *earlier, last)


def rewrites_parts(fields: Fields, spec: EvalSetSpec) -> bool:
    """Whether a template or chunks are put around a message that is a list of parts."""
    if spec.prompt is None and fields.get("chunks") is None:
        return False
    return _is_parts(_as_messages(_input(fields, spec), spec)[-1]["content"])


def attach_images(messages: tuple[ChatMessage, ...], urls: list[str]) -> tuple[ChatMessage, ...]:
    """After the text of the last user message."""
    if not urls:
        return messages
    places = [place for place, message in enumerate(messages) if message["role"] == "user"]
    if not places:
        raise InputError("the case has images, but no user message to attach them to")
    place, content = places[-1], messages[places[-1]]["content"]
    parts = content if isinstance(content, list) else _text_parts(as_text(content))
    parts = parts + [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return (*messages[:place], messages[place] | {"content": parts}, *messages[place + 1 :])


def variables_in(spec: EvalSetSpec) -> set[str]:
    """With the field at which each dotted path starts."""
    names = names_in(spec.prompt, spec.system)
    return names | {steps_of(name)[0] for name in names}


def names_in(*templates: str | None) -> set[str]:
    return {name_key(name) for one in templates for name in paths_in(one or "")}


def _followed_by(content: Any, text: str) -> Any:
    if _is_parts(content):
        return _between("", content, f"\n\n{text}")
    return f"{as_text(content).rstrip()}\n\n{text}"


def best_chunks(chunks: Any, budget: int) -> str:
    """The highest scores first. A chunk that does not fit is left out whole."""
    if not isinstance(chunks, list):
        raise InputError("chunks should be a list of texts, or of {text, score, id}")
    scored = []
    for number, chunk in enumerate(chunks, 1):
        chunk = chunk if isinstance(chunk, dict) else {"text": chunk}
        if is_empty(chunk.get("text")) or not isinstance(chunk.get("score", 0), int | float):
            raise InputError(f"chunk {number} needs a `text`, and a number if it has a `score`")
        label = f"[{chunk['id']}] " if "id" in chunk else ""
        scored.append((chunk.get("score", 0), label + as_text(chunk["text"])))
    kept: list[str] = []
    for _, text in sorted(scored, key=lambda pair: -pair[0]):
        if len(text) <= budget:
            kept.append(text)
            budget -= len(text) + 2
    if scored and not kept:
        raise InputError("no chunk fits within `chunk_budget`; raise it")
    return "\n\n".join(kept)


def _render(template: str, variables: dict[str, Any], fields: Fields) -> str:
    def value_of(path: str) -> Any:
        key = name_key(path)
        if key in variables:
            return variables[key]
        try:
            return value_at(fields.values, path)
        except LookupError:
            cause = f"the template uses {{{{{path}}}}}, but the case has no such field"
            raise InputError(cause + fields.hint(key)) from None

    return fill(template, value_of)


def _input(fields: Fields, spec: EvalSetSpec) -> Any:
    has_one_input = len(fields.candidates("input")) == 1
    return fields.get("input") if has_one_input or spec.prompt is None else None


def _is_parts(content: Any) -> bool:
    """Any other list is data, which a template shows as JSON."""
    return isinstance(content, list) and any(is_text(part) or _is_media(part) for part in content)


def is_text(part: Any) -> bool:
    if not isinstance(part, dict) or "text" not in part:
        return False
    return part.get("type") in TEXT_TYPES or len(part) == 1  # Bedrock's and Gemini's have no type


def _is_media(part: Any) -> bool:
    if not isinstance(part, dict):
        return False
    return part.get("type") in MEDIA_TYPES or (len(part) == 1 and part.keys() <= MEDIA_KEYS)


def _media_in(content: Any) -> list[Any]:
    return list(filter(_is_media, content)) if isinstance(content, list) else []


def _text_of(content: Any) -> str:
    if not _is_parts(content):
        return as_text(content)
    texts = (part["text"] if is_text(part) else part for part in content if not _is_media(part))
    return "\n".join(map(as_text, texts))


def _text_parts(text: str) -> list[Any]:
    return [] if is_empty(text) else [{"type": "text", "text": text}]  # APIs refuse blank parts


def _between(before: str, parts: list[Any], after: str) -> list[Any]:
    """The parts in their order, with each text joined to a text part that it touches."""
    parts = list(parts)
    if is_text(parts[0]):
        parts[0], before = parts[0] | {"text": before + as_text(parts[0]["text"])}, ""
    if is_text(parts[-1]):
        parts[-1], after = parts[-1] | {"text": as_text(parts[-1]["text"]) + after}, ""
    return [*_text_parts(before), *parts, *_text_parts(after)]


def _as_messages(given: Any, spec: EvalSetSpec) -> list[ChatMessage]:
    turns = structure_in(given)
    is_list = isinstance(turns, list) and all(isinstance(turn, dict) for turn in turns)
    may_be_data = isinstance(given, str) or spec.prompt is not None
    if not is_list or (may_be_data and not (turns and "role" in turns[0])):
        return [{"role": "user", "content": as_text(given)}]
    if not turns:
        raise InputError("the list of messages is empty")
    for number, turn in enumerate(turns, 1):
        if turn.get("role") not in ROLES or not ("content" in turn or "tool_calls" in turn):
            advice = "" if "role" in turns[0] else '; if it is data, set `prompt: "{{input}}"`'
            raise InputError(f"message {number} needs a `content` and a `role` of {ROLES}{advice}")
    return [turn | {"content": _content(turn.get("content"))} for turn in turns]


def _content(content: Any) -> Any:
    return content if content is None or isinstance(content, list) else as_text(content)
