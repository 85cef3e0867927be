"""The process in which math-verify compares formulas: a line of JSON in, a line of JSON out.

SymPy can spend hours and gigabytes inside one C call, which no thread can stop. Here the kernel
ends the whole process at its limits, even if its parent has gone.
"""

import json
import os
import re
import resource
import signal
import sys
from contextlib import suppress
from typing import Any

MEMORY_BYTES = 1 << 30
WALL_SECONDS = 60
NUMERAL = re.compile(r"[-+]?[\d.]+(?:[eE][-+]?\d+)?")


def forbid_evaluation() -> None:
    """SymPy reads any string that it is handed with `eval`. Only numerals may take that path."""
    from sympy.parsing import sympy_parser

    parse_expr = sympy_parser.parse_expr

    def parse_numeral(text: str, *arguments: Any, **options: Any) -> Any:
        if not NUMERAL.fullmatch(text):
            raise ValueError("not a numeral")
        return parse_expr(text, *arguments, **options)

    sympy_parser.parse_expr = parse_numeral


def read(latex: str) -> Any:
    from math_verify import LatexExtractionConfig, LatexNormalizationConfig, parse

    # Its units include t, h and ab, so that 5t would equal 5.
    cleaning = LatexNormalizationConfig(
        basic_latex=True, units=False, malformed_operators=True, nits=True, boxed="all"
    )
    config = LatexExtractionConfig(boxed_match_priority=0, normalization_config=cleaning)
    # With any other mode, a piece of an unreadable formula stands in for the whole.
    found = parse(f"\\boxed{{{latex}}}", [config], "no_fallback", "first_match", parsing_timeout=0)
    return found[0] if found else None


def equal(expected: Any, given: Any) -> bool:
    from math_verify import verify
    from sympy import Expr, UnevaluatedExpr

    if not verify(expected, given, timeout_seconds=None):
        return False
    pair = (expected, given)
    if expected == given or not all(
        isinstance(one, Expr) and one.is_number and not one.has(UnevaluatedExpr) for one in pair
    ):
        return True
    # math-verify rounds to six places, which makes all small numbers equal.
    close = abs((expected - given).evalf(30)) <= abs(expected.evalf(30)) / 10**5
    return bool(close or expected.equals(given))


def compare(expected: str, given: str) -> str:
    """The value of a `monitor.graders.math.Equality`."""
    if (wanted := read(expected)) is None:
        return "bad_expected"
    if (found := read(given)) is None:
        return "bad_reply"
    return "equal" if equal(wanted, found) else "different"


def main() -> None:
    os.nice(10)  # requests that are being timed come first
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    answers, sys.stdout = sys.stdout, sys.stderr
    # Simplifying imports more of SymPy, which takes time and evaluates strings of its own.
    compare("(x+1)^2", "x^2+2x+1")
    forbid_evaluation()
    for line in sys.stdin:
        expected, given, seconds = json.loads(line)
        # Processor time, so that a busy machine gives the same grades as an idle one.
        signal.setitimer(signal.ITIMER_PROF, seconds)
        signal.alarm(WALL_SECONDS)
        print(json.dumps(compare(expected, given)), file=answers, flush=True)
        signal.alarm(0)


if __name__ == "__main__":
    main()
