"""Finding the Python in a reply: in fences, between sentences, or as a function's body."""

import ast
import builtins
import re
from textwrap import dedent, indent

FILENAME = "<graded code>"
OPENING = re.compile(r"(?P<margin>[ \t]*(?:(?:[-*+]|\d+[.)]) +)?)(?P<mark>`{3,}|~{3,})[^`]*")
DEFINITION = re.compile(r"^(?:def|class|async def) +(\w*)", re.M)
FUTURE = re.compile(r"^from __future__ .*\n", re.M)
SETTING_UP = (ast.Import, ast.ImportFrom, ast.Assign, ast.AnnAssign)
START = re.compile(r"[ \t]*(?:(?:def|class|import|from) |@\w|\w+ *=)")
MAX_TRIES = 60  # at parsing unfenced text, each of which may read all of it


def parse(source: str) -> ast.Module | None:
    try:
        compile(source, FILENAME, "exec", dont_inherit=True)  # also finds a stray `return`
        return ast.parse(source, FILENAME)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def program_in(text: str, starter: str = "") -> str:
    """The reply's code, after the `starter` that it may repeat or continue."""
    text = re.sub(r"\r\n?", "\n", text)
    blocks = [] if parse(dedent(text)) else _fenced(text)
    code = _chosen(blocks) if blocks else _unfenced(text)
    if not starter:
        return code
    starter = starter.rstrip() + "\n"
    stub = starter if parse(starter) else f"{starter}    pass\n"
    if not _functions(stub)[-1:] or _functions(stub)[-1] not in _functions(code):
        for block in blocks or [text]:
            body = block.strip("\n")
            if _functions(dedent(body)):  # a program of its own, with no `return` outside
                continue
            # Providers often trim the first line's indent, and models often leave out all of it.
            forms = [body] if body[:1].isspace() else [indent(body, "    "), f"    {body}"]
            for form in forms:
                if parse(starter + form):
                    return starter + form
    return stub + FUTURE.sub("", code)


def _functions(source: str) -> list[str]:
    tree = parse(source)
    return [one.name for one in tree.body if isinstance(one, ast.FunctionDef)] if tree else []


def _fenced(text: str) -> list[str]:
    blocks, lines = [], iter(text.split("\n"))
    for line in lines:
        if not (opening := OPENING.fullmatch(line)):
            continue
        block, margin = [], len(opening["margin"])
        for inside in lines:
            if inside.rstrip().endswith(opening["mark"]):
                block.append(inside.rstrip().rstrip(opening["mark"][0]))
                break
            block.append(inside)
        if not any(one[:margin].strip() for one in block):
            block = [one[margin:] for one in block]
        blocks.append("\n".join(block))
    return blocks


def _chosen(blocks: list[str]) -> str:
    """The blocks that define something or set it up. The others show how it is used, or test it."""
    blocks = [dedent(block) for block in blocks]
    if not any(map(DEFINITION.search, blocks)):
        return next((one for one in blocks if START.match(one) and parse(one)), blocks[-1])
    defining = [one for one in blocks if DEFINITION.search(one)]
    program = [one for one in defining if not _is_signature(one) and not _is_tests(one)] or defining
    chosen = [one for one in blocks if one in program or _sets_up(one, "\n".join(program))]
    code = "\n".join(chosen)
    return "".join(FUTURE.findall(code)) + FUTURE.sub("", code)


def _is_signature(block: str) -> bool:
    return "\n" not in block.strip() and block.rstrip().endswith(":")


def _is_tests(block: str) -> bool:
    """A solution can be called `test_duplicate` too, but it returns something."""
    is_named_so = all(name.lower().startswith("test") for name in DEFINITION.findall(block))
    return is_named_so and not re.search(r"\breturn +\S", block)


def _sets_up(block: str, program: str) -> bool:
    """Whether it holds only imports, or constants that the program reads and does not set."""
    tree = parse(block)
    if not tree or not all(isinstance(one, SETTING_UP) for one in tree.body):
        return False
    if all(isinstance(one, ast.Import | ast.ImportFrom) for one in tree.body):
        imported = {node.name for node in ast.walk(tree) if isinstance(node, ast.alias)}
        return imported.isdisjoint(DEFINITION.findall(program))
    return not _bound_names(tree).isdisjoint(_free_names(parse(FUTURE.sub("", program))))


def _bound_names(tree: ast.Module) -> set[str]:
    nodes = list(ast.walk(tree))
    stored = {
        one.id for one in nodes if isinstance(one, ast.Name) and isinstance(one.ctx, ast.Store)
    }
    return stored | {one.arg for one in nodes if isinstance(one, ast.arg)}


def _free_names(tree: ast.Module | None) -> set[str]:
    if tree is None:
        return set()
    named = {one.id for one in ast.walk(tree) if isinstance(one, ast.Name)}
    return named - _bound_names(tree) - vars(builtins).keys()


def _unfenced(text: str) -> str:
    if (tree := parse(dedent(text))) and not any(map(_is_word, tree.body)):
        return dedent(text)
    lines, found, start, tries = text.split("\n"), [], 0, 0
    while start < len(lines) and tries < MAX_TRIES:
        end = start + 1
        if START.match(lines[start]):
            # A statement ends only where the text returns to its margin, so none is cut short.
            margin = _margin(lines[start])
            for end in range(start + 1, len(lines) + 1):
                if end < len(lines) and not _begins_statement(lines[end], margin):
                    continue
                tries += 1
                if parse(piece := dedent("\n".join(lines[start:end]))):
                    found.append(piece)
                    break
                if tries % 10 == 0:
                    end = start + 1
                    break
            else:
                end = start + 1
        start = end
    return "\n".join(found) if any(map(DEFINITION.search, found)) else text


def _is_word(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Name)


def _margin(line: str) -> int:
    return len(line) - len(line.lstrip())


def _begins_statement(line: str, margin: int) -> bool:
    return line.lstrip()[:1] not in ("", "#") and _margin(line) <= margin
