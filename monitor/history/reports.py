"""A comparison as JUnit XML and as Markdown, for CI. Names from eval sets stay text."""

import re
from xml.etree import ElementTree

from monitor.domain.comparison import Change, Comparison, MovedCase
from monitor.formats import CONTROL

LISTED_CASES = 50


def quality_rows(comparison: Comparison) -> list[tuple[str, Change]]:
    """Return named rows for accuracy and each score, overall and by category."""
    if not (comparison.scores or comparison.decision):  # the headline has accuracy's own figures
        return [(one.name, one) for one in comparison.categories]
    rows: list[tuple[str, Change]] = []
    for quality in comparison.qualities:
        rows.append((quality.title, quality))
        if len(quality.categories) > 1:
            rows += [(f"{quality.title}: {one.name}", one) for one in quality.categories]
    return rows


def moves_of(comparison: Comparison) -> list[tuple[str, list[MovedCase]]]:
    return [move for quality in comparison.qualities for move in quality.moves.items()]


def junit(comparison: Comparison) -> str:
    """One test decides, as the exit code does. Single cases flip by chance, so none can fail it."""
    failed, broken = comparison.passes is False, comparison.passes is None
    name = _clean(f"driftbell.{comparison.b.monitor}")
    suites = ElementTree.Element("testsuites")
    counts = {"tests": "1", "failures": str(int(failed)), "errors": str(int(broken))}
    suite = ElementTree.SubElement(suites, "testsuite", counts, name=name)
    test = ElementTree.SubElement(suite, "testcase", classname=name, name=_claim(comparison))
    lost = [f"lost: {case.case}" for case in comparison.lost_cases]
    for one in comparison.scores.values():
        lost += [f"fell in {one.title}: {case.case}" for case in one.fallen_cases[:LISTED_CASES]]
    details = "\n".join(map(_clean, [*comparison.summary, *lost]))
    if failed or broken:
        message = _clean(comparison.headline)
        ElementTree.SubElement(
            test, "failure" if failed else "error", message=message
        ).text = details
    else:
        ElementTree.SubElement(test, "system-out").text = details
    ElementTree.indent(suites)
    return ElementTree.tostring(suites, "unicode", xml_declaration=False) + "\n"


def _claim(comparison: Comparison) -> str:
    if comparison.decision:
        return "the loss is within the margin"
    return "no measure of quality is worse" if comparison.scores else "accuracy is not worse"


def markdown(comparison: Comparison) -> str:
    verdict = comparison.verdict if comparison.comparable else "cannot compare"
    lines = [f"### driftbell: {escape(comparison.b.monitor)}, {comparison.decision or verdict}", ""]
    lines += [f"- {escape(line)}" for line in comparison.summary]
    rows: list[tuple[str, ...]] = [
        (name, *one.cells[:2], "{} points ({}, p = {})".format(*one.shown))
        for name, one in quality_rows(comparison)
    ]
    rows += [(one.title, *one.shown) for one in comparison.measures]
    if rows:
        lines += ["", "| | A | B | Change |", "|---|--:|--:|--:|"]
        lines += [f"| {' | '.join(map(escape, row))} |" for row in rows]
    for kind, cases in moves_of(comparison):
        if cases:
            names = ", ".join(escape(case.case) for case in cases[:LISTED_CASES])
            if left_out := len(cases[LISTED_CASES:]):
                names += f", and {left_out} more, which `--json` lists"
            lines += ["", f"Cases {escape(kind)} ({len(cases)}): {names}"]
    return "\n".join(lines) + "\n"


def _clean(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "", CONTROL.sub("", " ".join(text.split())))


def escape(text: str) -> str:
    text = _clean(text).replace("&", "&amp;").replace("<", "&lt;")
    text = re.sub(r"([\\`*_\[\]|#!~$])", r"\\\1", text)
    return re.sub(r"(@|:(?=//)|www(?=\.))", "\\1\u200b", text)
