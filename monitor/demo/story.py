"""The demo: a provider's silent swap and its recovery, and then a team's own bad deploy."""

import asyncio
import os
import shlex
import socket
import sys
import tempfile
from contextlib import chdir, closing
from functools import partial
from pathlib import Path
from shutil import which

from monitor.asking.context import Context
from monitor.clock import now
from monitor.config.load import load_config
from monitor.demo import own_evals
from monitor.demo.endpoint import SimulatedEndpoint
from monitor.demo.model import SimulatedModel
from monitor.demo.past import make_past
from monitor.formats import span
from monitor.history.baseline import describe_baseline
from monitor.history.notes import add_note
from monitor.history.overview import overview
from monitor.history.probe_status import describe
from monitor.logs import set_up_logs
from monitor.probes.checking import check_if_free
from monitor.store import incidents, probes, queue
from monitor.store.migrate import open_database
from monitor.terminal import say
from monitor.web.serving import serve

USUAL_PORT = 8420
PIPED_STAY_SECONDS = 120
CONFIG = """\
endpoints:
  main:
    base_url: http://{main}/v1
    model: main
    concurrency: 32
    price: {{input: 3, output: 15}}
    probe: {{every: 1s}}
  backup:
    base_url: http://{backup}/v1
    model: backup
    concurrency: 32
    price: {{input: 1, output: 4}}
monitors:
  simulated-core:
    endpoint: main
    schedule: every 6h
    runbook: https://wiki.example.com/models
  backup-core: {{endpoint: backup, schedule: every 6h}}
  nightly-evals: {{push: true}}
alerts:
  terminal: json://{main}/alerts
public_url: {dashboard}
"""
NEXT_STEPS = """\
To watch something real, the README has three ways in. Or start from one of these:
  {command} init --provider openai                   for a model
  {command} init --provider http --url URL           for an application"""
EXPLORE = """
The last incident is still open, for you to handle. Until {until}:
  The dashboard is at {dashboard}
  Commands work in another terminal, after: export DRIFTBELL_CONFIG={file}"""


def run_demo(port: int | None, stay: float | None) -> None:
    say("driftbell demo: the service is real, the models and their history are SIMULATED.")
    say("Everything is in a temporary folder; your own config and database are not touched.\n")
    port = port or _free_port()
    models = {
        "main": SimulatedModel("simulated-large"),
        "backup": SimulatedModel("simulated-small", 1.4, 0.6),
    }
    with tempfile.TemporaryDirectory(prefix="driftbell-demo-") as folder:
        for name in [name for name in os.environ if name.startswith("DRIFTBELL_")]:
            del os.environ[name]
        os.environ["no_proxy"] = "127.0.0.1"
        # An address for each, since a model on the same server is no fallback.
        listeners = {name: socket.create_server(("127.0.0.1", 0)) for name in models}
        addresses = {name: f"127.0.0.1:{one.getsockname()[1]}" for name, one in listeners.items()}
        path = Path(folder, "driftbell.yaml")
        path.write_text(CONFIG.format(**addresses, dashboard=f"http://127.0.0.1:{port}"))
        with chdir(folder):  # away from any .env of the user's
            config = load_config(path)
            set_up_logs("brief", "error")
            with closing(open_database(config.settings.database, "write")) as database:
                asyncio.run(make_past(Context(config, database), models))
            serve(config, "127.0.0.1", port, partial(_tell, models, list(listeners.values()), stay))


async def _tell(
    models: dict[str, SimulatedModel],
    listeners: list[socket.socket],
    stay: float | None,
    context: Context,
) -> None:
    cases = context.planner.plan(context.config, "simulated-core").evalset.cases
    endpoint = SimulatedEndpoint(models, cases)
    server = await endpoint.start(listeners)
    try:
        baseline = await context.database.reading(describe_baseline, "simulated-core")
        size = f"{len(baseline.runs)} runs of {len(cases)} cases"
        say(f"1. The baseline: {size}, accuracy {baseline.accuracy:.1%}.")
        say("   It runs every 6 hours. Between runs, a probe sends a few one-token prompts,")
        say("   here every second, and in real use every 10 minutes.")
        say(f"   Dashboard: {context.config.public_url}\n")
        await _swap_and_back(context, endpoint, models["main"])
        await _deploy_a_bad_prompt(context, endpoint)
        say(NEXT_STEPS.format(command="driftbell" if which("driftbell") else sys.argv[0]))
        await _stay(context, stay)
    finally:
        context.leaving.set()
        await server.cleanup()


async def _swap_and_back(
    context: Context, endpoint: SimulatedEndpoint, model: SimulatedModel
) -> None:
    await _let_the_probe_learn(context)
    await _between_runs(context)
    say("2. The provider swaps the model without a word...")
    model.is_swapped = True
    await _show_change(context)
    await _show_alert(endpoint, "failure", "ALERT")
    await _let_the_probe_learn(context)
    await _between_runs(context)
    say("3. The provider swaps it back...")
    model.is_swapped = False
    await _show_change(context)
    await _run_until_recovered(context)
    await _show_alert(endpoint, "success", "RECOVERED")


async def _deploy_a_bad_prompt(context: Context, endpoint: SimulatedEndpoint) -> None:
    say("4. Your team has evals of its own, in pytest, and a pipeline pushes their report.")
    say("   You deploy a new prompt, and every test still passes...")
    await context.database.writing(add_note, "deployed prompt v2.3", own_evals.MONITOR)
    await own_evals.push_report(context, now(), night=0, is_wordy=True)
    await _show_alert(endpoint, "failure", "ALERT")


async def _stay(context: Context, seconds: float | None) -> None:
    if seconds is None and not sys.stdout.isatty():
        seconds = PIPED_STAY_SECONDS
    if seconds == 0:
        return
    file, dashboard = context.config.settings.config_file, context.config.public_url
    until = "Ctrl-C" if seconds is None else f"Ctrl-C, or for {seconds:g} s"
    say(EXPLORE.format(until=until, dashboard=dashboard, file=shlex.quote(str(file))))
    # Seldom from now on, so that the swap stays in view.
    file.write_text(file.read_text().replace("every: 1s", "every: 10s"))
    await asyncio.sleep(float("inf") if seconds is None else seconds)


async def _let_the_probe_learn(context: Context) -> None:
    """The service would too, at a check a second."""
    while True:
        check = await check_if_free(context, "main")
        if check and check.reading and check.reading.state == "steady":
            return
        await asyncio.sleep(0 if check else 0.05)


async def _show_change(context: Context) -> None:
    database, swapped_at = context.database, now()
    while not (seen := await database.reading(probes.changes, "main", swapped_at)):
        await asyncio.sleep(0.1)
    change = seen[0]
    (monitor,) = await database.reading(overview, "simulated-core")
    assert monitor.next_run_at
    say(f"\n   PROBE  {describe(change)}, after {span(now() - swapped_at)}.")
    due = span(monitor.next_run_at - now())
    say(f"   The next scheduled run is in {due}, so it starts run {change.runs[monitor.name]} now.")


async def _run_until_recovered(context: Context) -> None:
    """One good run ends a drop of ten points. A smaller one may need more than it confirms."""
    await _between_runs(context)
    while "accuracy" in await context.database.reading(incidents.open_by_topic, "simulated-core"):
        await context.database.writing(queue.request, "simulated-core")
        await _between_runs(context)


async def _between_runs(context: Context) -> None:
    while "simulated-core" in await context.database.reading(queue.heads):
        await asyncio.sleep(0.1)


async def _show_alert(endpoint: SimulatedEndpoint, kind: str, label: str) -> None:
    while (alert := await endpoint.alerts.get())["type"] != kind:
        continue
    say(f"\n   {label}  {alert['title']}")
    say("".join(f"   {line}\n" for line in alert["message"].replace("\u200b", "").splitlines()))


def _free_port() -> int:
    try:
        probe = socket.create_server(("127.0.0.1", USUAL_PORT))
    except OSError:
        probe = socket.create_server(("127.0.0.1", 0))
    with probe:
        return int(probe.getsockname()[1])
