"""A team's simulated pytest evals, which a pipeline pushes as JUnit XML."""

import random
from datetime import datetime
from xml.etree.ElementTree import Element, SubElement, tostring

from monitor.asking.context import Context
from monitor.running.pushing import push

MONITOR = "nightly-evals"
TICKETS = 60


async def push_report(context: Context, time: datetime, night: int, *, is_wordy: bool) -> None:
    """Every test passes either way. A wordy prompt only makes some summaries less faithful."""
    chance = random.Random(night)
    suite = Element("testsuite", name="evals", tests=str(TICKETS), timestamp=time.isoformat())
    for ticket in range(TICKETS):
        nature = random.Random(ticket)
        faithful = nature.uniform(0.85, 1) - chance.uniform(0, 0.1)
        summary = f"Order {1000 + ticket} came late, and the customer asks for a refund."
        if is_wordy and ticket % 3 == 0:
            faithful -= nature.uniform(0.3, 0.6)
            summary += " We have paid it in full, and added a voucher."
        recorded = {
            "input": f"Summarise: order {1000 + ticket} was a week late. Can I have my money back?",
            "output": summary,
            "model": "simulated-large-0716",
            "score.faithful": f"{faithful:.2f}",
        }
        test = SubElement(suite, "testcase", classname="summaries", name=f"ticket-{ticket}")
        properties = SubElement(test, "properties")
        for name, value in recorded.items():
            SubElement(properties, "property", name=name, value=value)
    path = context.config.settings.config_file.with_name("report.xml")
    path.write_bytes(tostring(suite))
    await push(context, MONITOR, {path: path.name}, None, None)
