"""The floor: an aiohttp loop that streams and times each reply, and no more."""

import asyncio
import json
import sys
import time

import aiohttp


async def main(url, model, cases, concurrency):
    waiting, latencies = iter(range(int(cases))), {}

    async def work(session):
        for number in waiting:
            messages = [{"role": "user", "content": f"Say {number}"}]
            body = {"model": model, "stream": True, "messages": messages}
            began = time.perf_counter()
            async with session.post(f"{url}/chat/completions", json=body) as response:
                parts = [json.loads(line[6:]) async for line in response.content if b"{" in line]
            latencies[number] = 1000 * (time.perf_counter() - began)
            text = "".join(part["choices"][0]["delta"].get("content", "") for part in parts)
            assert text == str(number)

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*(work(session) for _ in range(int(concurrency))))
    json.dump(latencies, sys.stdout)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
