import asyncio
from contextlib import closing

from monitor.asking.context import Context
from monitor.asking.plan import Planner
from monitor.config.load import load_config
from monitor.planning.preflight import check_config
from monitor.service.service import Service
from monitor.store.migrate import open_database


def test_an_edit_made_while_serve_starts_is_adopted(project):
    config, planner = load_config(), Planner()
    checked = check_config(config, planner)
    project.config["monitors"]["late"] = dict(project.monitor)
    project.save()

    async def serve_until_adopted(context):
        serving = asyncio.create_task(Service(context, checked).run())
        async with asyncio.timeout(30):
            while "late" not in context.config.monitors:
                await asyncio.sleep(0.05)
        context.leaving.set()
        await serving

    with closing(open_database(config.settings.database, "migrate")) as database:
        asyncio.run(serve_until_adopted(Context(config, database, planner)))
