"""The prompt of a promptfoo config, and the files that the config names."""

import json
import re
from pathlib import Path
from typing import Any

from monitor.config.yaml_reader import read_documents
from monitor.config.yaml_types import typed
from monitor.domain.values import JSON, MAX_VALUES, TOO_DEEP, as_text, check_depth, structure_in
from monitor.errors import InputError
from monitor.files import ENCODING_KEY, format_of, read_text, without_fence

FILE = "file://"
DOCUMENTS = (".yaml", ".yml", ".json", ".jsonl")
NOT_TEXT = re.compile(r"\.([cm]?[jt]s|py|rb|sh|go|pdf|png|jpe?g|gif|webp|bmp|svg|mp[34]|wav)(:|$)")
BARE_PATH = re.compile(r"[^\s{]+\.(txt|md|j2|jsonl?|ya?ml|csv|[cm]?[jt]s|py)(:[\w.]+)?")
JSON_CHAT = re.compile(r'\s*\[\s*(\{\s*"(role|content)"|\{%)')
USE_HARNESS = (
    "remove it, or let promptfoo run itself with the monitor's `harness:` (docs/your-own-evals.md)"
)
NOT_A_CHAT = "a chat prompt should be valid JSON, or a .yaml file of its own"


class Files:
    """Those that a config names. Paths start at its folder."""

    def __init__(self, folder: Path, encoding: str | None) -> None:
        self._folder, self.encoding = folder, encoding
        self._texts: dict[Path, str] = {}

    def find(self, written: str) -> list[Path]:
        name = written.removeprefix(FILE)
        if "://" in name or name.startswith("exec:"):
            source = name.partition(":")[0]
            raise InputError(f"'{source}:' is not read; save what it gives as a file")
        if NOT_TEXT.search(name.lower()):
            raise InputError(
                f"'{name}' is code or media, which is not read from a promptfoo config; "
                + USE_HARNESS
            )
        path = self._folder / name
        if path.is_file():
            return [path]
        root = Path(path.anchor)
        matches = sorted(root.glob(str(path.relative_to(root)))) if "*" in name else []
        if not (found := [one for one in matches if one.is_file()]):
            raise InputError(f"there is no file {path}")
        return found

    def text(self, path: Path) -> str:
        if path not in self._texts:
            self._texts[path] = read_text(path, self.encoding, named_by=ENCODING_KEY)
        return self._texts[path]

    def document(self, path: Path) -> Any:
        """As parsed: YAML keeps its lines, and its scalars have no types yet."""
        text, kind = without_fence(self.text(path)), format_of(path)
        if kind == ".json":
            return _decode(text, path, 1)
        if kind == ".jsonl":
            lines = enumerate(text.split("\n"), 1)
            return [_decode(line, path, number) for number, line in lines if line.strip()]
        found = [one for _, one in read_documents(text, path, MAX_VALUES) if one]
        if len(found) > 1:
            raise InputError("this holds several YAML documents; remove the --- lines", path)
        return found[0] if found else None

    def value(self, value: Any) -> Any:
        """What a `file://` stands for; any other value as it is."""
        if not (isinstance(value, str) and value.startswith(FILE)):
            return value
        path, *others = self.find(value)
        if others:
            raise InputError(f"'{value}' should name one file")
        if format_of(path) in DOCUMENTS:
            return typed(self.document(path), in_mapping=True)
        return self.text(path).strip()


def _decode(text: str, path: Path, line: int) -> Any:
    try:
        value = JSON.decode(text)
        check_depth([value])
    except json.JSONDecodeError as error:
        cause = f"invalid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
        raise InputError(cause, path, line + error.lineno - 1) from None
    except RecursionError:
        raise InputError(TOO_DEEP, path, line) from None
    except ValueError as error:
        raise InputError(str(error).partition(";")[0], path, line) from None
    return value


def read_prompt(written: Any, files: Files) -> str | list[dict[str, Any]]:
    """The template of the one prompt: text, or chat messages."""
    if isinstance(written, dict) and not written.keys() & {"id", "raw"}:
        written = list(written)  # files, with their labels as values
    prompts = [text for entry in as_list(written) for text in _prompts(entry, files)]
    if len(prompts) != 1:
        raise InputError(f"there are {len(prompts)} prompts, and a monitor asks one; keep one")
    text = prompts[0]
    if isinstance(prompt := structure_in(text), list) and _is_chat(prompt):
        return checked_chat(prompt)
    if text.lstrip().startswith("- role:"):
        raise InputError(NOT_A_CHAT)
    return text


def checked_chat(turns: Any) -> list[dict[str, Any]]:
    if not isinstance(turns, list) or not turns:
        raise InputError(NOT_A_CHAT)
    if not all(isinstance(turn, dict) and {"role", "content"} <= {*turn} for turn in turns):
        raise InputError("each message of the prompt needs a `role` and a `content`")
    return turns


def _prompts(entry: Any, files: Files) -> list[str]:
    if isinstance(entry, dict):
        if "role" in entry:
            raise InputError(
                "put chat messages in a .json or .yaml file, and name it as the prompt"
            )
        refuse_others(entry, ("id", "label", "raw"), "a prompt")
        entry = entry.get("raw") or entry.get("id")
    if not isinstance(entry, str):
        raise InputError("a prompt should be text, or a file:// path")
    if not (re.fullmatch(r"file://.+|\w+://\S+|exec:.+", entry) or BARE_PATH.fullmatch(entry)):
        return [entry]
    prompts = []
    for path in files.find(entry):
        text, kind = files.text(path), format_of(path)
        if kind == ".txt":
            parts = re.split(r"(?m)^[ \t]*---[ \t]*$", text)
            prompts += [part.strip() for part in parts if part.strip()]
        elif kind in (".yaml", ".yml") and _is_chat(
            chat := files.value(FILE + str(path.absolute()))
        ):
            prompts.append(as_text(chat))
        elif kind in (".yaml", ".yml", ".jsonl", ".csv"):
            raise InputError(f"{path.name} holds no chat messages; name the prompt itself")
        else:
            prompts.append(text)
    return prompts


def _is_chat(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(one, dict) and "role" in one for one in value)


def as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [value] if value else []


def refuse_others(section: Any, known: tuple[str, ...], what: str) -> None:
    """A key that is passed by would make the set test something else than it does in promptfoo."""
    if not isinstance(section, dict):
        raise InputError(f"{what} should be a mapping of keys to values")
    for key in section:
        if key not in known:
            raise no_equal(f"'{key}' in {what}")


def no_equal(what: str, reason: str | None = None) -> InputError:
    since = f", since {reason}" if reason else ""
    return InputError(f"promptfoo's {what} has no equal here{since}; {USE_HARNESS}")
