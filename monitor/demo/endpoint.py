"""The simulated models behind a real HTTP server, which also receives the demo's alerts."""

import asyncio
import json
import socket
from collections.abc import Mapping, Sequence
from typing import Any

from aiohttp import web

from monitor.demo.model import SimulatedModel
from monitor.domain.case import Case


class SimulatedEndpoint:
    def __init__(self, models: Mapping[str, SimulatedModel], cases: Sequence[Case]) -> None:
        self.alerts: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        self._models = models
        self._cases = {json.dumps(case.messages): case for case in cases}

    async def start(self, listeners: Sequence[socket.socket]) -> web.AppRunner:
        app = web.Application()
        app.router.add_post("/v1/chat/completions", self._complete)
        app.router.add_post("/alerts", self._receive_alert)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
        await runner.setup()
        for listener in listeners:
            await web.SockSite(runner, listener).start()
        return runner

    async def _receive_alert(self, request: web.Request) -> web.Response:
        self.alerts.put_nowait(await request.json())
        return web.Response()

    async def _complete(self, request: web.Request) -> web.Response:
        asked = await request.json()
        model, case = self._models[asked["model"]], self._cases.get(json.dumps(asked["messages"]))
        reply = model.answer(case) if case else model.answer_probe(asked["messages"][-1]["content"])
        await asyncio.sleep((reply.latency_ms or 0) / 1000)
        calls = [{"function": {"name": c.name, "arguments": c.arguments}} for c in reply.tool_calls]
        message = {"content": reply.text, "reasoning": reply.reasoning, "tool_calls": calls}
        usage = {
            "prompt_tokens": reply.input_tokens,
            "completion_tokens": reply.output_tokens,
            "completion_tokens_details": {"reasoning_tokens": reply.reasoning_tokens},
        }
        choice: dict[str, Any] = {"message": message, "finish_reason": "stop"}
        if asked.get("logprobs") and reply.logprobs:
            top = [{"token": token, "logprob": value} for token, value in reply.logprobs.items()]
            choice["logprobs"] = {"content": [{"token": reply.text, "top_logprobs": top}]}
        return web.json_response({"model": reply.served_model, "choices": [choice], "usage": usage})
