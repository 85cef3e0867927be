"""promptfoo's Nunjucks templates, rendered by Jinja, whose syntax is nearly the same.

A template may come from anywhere, so it reads only its vars, calls nothing but the filters
below, and has a budget for its work.
"""

import json
from collections.abc import Callable, Iterator
from typing import Any

from jinja2 import Template, TemplateError, Undefined, nodes
from jinja2.filters import do_default
from jinja2.runtime import LoopContext
from jinja2.sandbox import SandboxedEnvironment

from monitor.cases.promptfoo_files import USE_HARNESS
from monitor.domain.values import as_text, texts_in
from monitor.errors import InputError, suggest

NO_EQUAL = f"has no equal here; {USE_HARNESS}"
BUDGET = 50_000_000  # characters that one text may make, with those on the way to it
LOOP_STEP = 500  # counts as this many
LOOP_FIELDS = ("index", "index0", "revindex", "revindex0", "first", "last", "length")
# With anything more, such as `*`, `set` or a macro, a short template can fill the memory.
ALLOWED = (
    *(nodes.Output, nodes.TemplateData, nodes.If, nodes.For, nodes.CondExpr),
    *(nodes.Name, nodes.Const, nodes.Getattr, nodes.Getitem, nodes.Filter, nodes.Test),
    *(nodes.Compare, nodes.Operand, nodes.And, nodes.Or, nodes.Not),
    *(nodes.Add, nodes.Sub, nodes.Neg),
)
RESERVED = {"none", "None", "True", "False", "self"}  # in Jinja, and not in Nunjucks
FEATURES = {"Assign": "set", "AssignBlock": "set", "Mul": "*", "Div": "/", "Mod": "%", "Pow": "**"}


class Dumped(str):
    """What `dump` gives, which is JSON already."""


class Missing(Undefined):
    """False in a condition and empty in a loop, but an error to print."""

    def __str__(self) -> str:
        raise LookupError(self._undefined_name)


class Renderer(SandboxedEnvironment):
    """For one thread. With `in_json`, the template is JSON text, and values are escaped for it."""

    intercepted_binops = frozenset("+")

    def __init__(
        self, *, in_json: bool = False, printed_by: Callable[[Any], str] = as_text
    ) -> None:
        super().__init__(undefined=Missing, keep_trailing_newline=True, finalize=self._printed)
        self._in_json, self._left = in_json, BUDGET
        self._printed_by = printed_by
        self._compiled: dict[str, Template] = {}
        self.globals = {"null": None}
        self.tests = {name: self.tests[name] for name in ("defined", "undefined")}
        filters: dict[str, Callable[..., Any]] = {
            "capitalize": lambda value: _text(value).capitalize(),
            "default": do_default,
            "dump": _dump,
            "first": lambda value: value[0],
            "join": self._join,
            "last": lambda value: value[-1],
            "length": len,
            "lower": lambda value: _text(value).lower(),
            "replace": self._replace,
            "safe": lambda value: value,
            "trim": lambda value: _text(value).strip(),
            "upper": lambda value: _text(value).upper(),
        }
        self.filters = {name: self._metered(one) for name, one in filters.items()}
        self.filters["loop steps"] = self._steps  # no template can spell this name

    def render(self, template: Any, variables: dict[str, Any]) -> Any:
        """Fills in each text of a structure."""
        if isinstance(template, dict):
            return {key: self.render(item, variables) for key, item in template.items()}
        if isinstance(template, list):
            return [self.render(item, variables) for item in template]
        if not isinstance(template, str) or "{" not in template:
            return template
        for name in sorted(RESERVED & variables.keys()):
            if name in template:
                raise InputError(f"a template cannot read a var named '{name}'; rename it")
        compiled, self._left = self._compile_once(template), BUDGET
        try:
            return "".join(map(self._spend_on, compiled.generate(variables)))
        except (TemplateError, LookupError, TypeError, ValueError, ArithmeticError) as error:
            cause = f"the template cannot be filled in: {error}"
            if type(error) is LookupError:
                name = str(error)
                cause = f"the template uses {{{{{name}}}}}, but the test has no such var"
                cause += suggest(name, variables)
            raise InputError(cause) from None

    def names_in(self, template: Any) -> set[str]:
        """Raises InputError if the template is not valid."""
        trees = map(self._tree, texts_in(template))
        return {node.name for tree in trees for node in tree.find_all(nodes.Name)}

    def getattr(self, obj: Any, attribute: str) -> Any:
        return self.getitem(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        """Only data is looked into, and never a Python object."""
        if isinstance(obj, LoopContext) and argument in LOOP_FIELDS:
            return getattr(obj, argument)
        if isinstance(obj, dict) and _text(argument) in obj:
            return obj[_text(argument)]
        if isinstance(obj, list | str):
            if argument == "length":
                return len(obj)
            if isinstance(argument, int) and -len(obj) <= argument < len(obj):
                return obj[argument]
        parent = f"{obj._undefined_name}." if isinstance(obj, Missing) else "…."
        return Missing(name=parent + _text(argument))

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        if isinstance(left, str) or isinstance(right, str):
            return self._spend_on(_text(left) + _text(right))
        if isinstance(left, int | float):
            return left + right
        raise TypeError("only texts and numbers can be added")

    def _compile_once(self, source: str) -> Template:
        if source not in self._compiled:
            tree = self._tree(source)
            for loop in list(tree.find_all(nodes.For)):
                loop.iter = nodes.Filter(loop.iter, "loop steps", [], [], None, None)
            tree.set_environment(self)
            try:
                self._compiled[source] = self.from_string(tree)
            except (TemplateError, SyntaxError, RecursionError) as error:
                raise InputError(f"the template is not valid: {error}") from None
        return self._compiled[source]

    def _tree(self, source: str) -> nodes.Template:
        try:
            # Jinja would turn a carriage return into a line feed.
            tree = self.parse(source.replace("\r", '{{ "\\r" }}'))
            parts = list(tree.find_all(nodes.Node))
        except (TemplateError, RecursionError) as error:
            raise InputError(f"the template is not valid: {error}") from None
        for node in parts:
            if isinstance(node, nodes.Filter) and node.name not in self.filters:
                hint = suggest(node.name, filter(str.isidentifier, self.filters))
                raise InputError(f"the template filter '{node.name}' {NO_EQUAL}{hint}")
            if not _is_allowed(node):
                kind = type(node).__name__
                feature = FEATURES.get(kind, kind.lower())
                raise InputError(f"the template feature '{feature}' {NO_EQUAL}")
        return tree

    def _printed(self, value: Any) -> str:
        if type(value) is Undefined:  # from `a if b` with no `else`
            return ""
        if self._in_json and not isinstance(value, Dumped):
            return json.dumps(_text(value))[1:-1]
        return str(value) if isinstance(value, Missing) else self._printed_by(value)

    def _spend(self, characters: int) -> None:
        self._left -= characters
        if self._left < 0:
            raise InputError("the template makes too much text, or loops too often")

    def _spend_on(self, text: str) -> str:
        self._spend(len(text))
        return text

    def _metered(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            result = function(*arguments)
            return self._spend_on(result) if isinstance(result, str) else result

        return call

    def _steps(self, items: Any) -> Iterator[Any]:
        """Nunjucks loops over the pairs of a mapping."""
        for item in map(list, items.items()) if isinstance(items, dict) else items:
            self._spend(LOOP_STEP)
            yield item

    def _join(self, items: Any, separator: str = "") -> str:
        self._spend(len(items) * len(separator))
        return _text(separator).join(map(_text, items))

    def _replace(self, value: Any, old: Any, new: Any) -> str:
        text, old, new = _text(value), _text(old), _text(new)
        self._spend(text.count(old) * len(new))
        return text.replace(old, new)


def _is_allowed(node: nodes.Node) -> bool:
    if isinstance(node, nodes.List):
        return all(isinstance(item, nodes.Const) for item in node.items)
    if isinstance(node, nodes.Tuple):
        return node.ctx == "store"  # as in `for key, value in`
    return isinstance(node, ALLOWED)


def _text(value: Any) -> str:
    return str(value) if isinstance(value, Missing) else as_text(value)


def _dump(value: Any, indent: int = 0) -> Dumped:
    """As JavaScript's JSON.stringify."""
    width = min(indent, 10) or None
    separators = (",", ": " if width else ":")
    return Dumped(
        json.dumps(value, ensure_ascii=False, indent=width, separators=separators, default=_text)
    )
