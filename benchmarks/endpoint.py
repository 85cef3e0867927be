"""A model endpoint that costs next to nothing and knows how long it really took.

The model's name is the delay in milliseconds. Asked `Say 7`, it says `7`. A GET of /truth gives
the milliseconds that each delayed reply took, by that number, and forgets them.
"""

import asyncio
import json
import re
import subprocess
import sys
import time
from contextlib import contextmanager

from tests.waiting import free_port

HEAD = b"HTTP/1.1 %s\r\ncontent-type: %s\r\ncontent-length: %d\r\n\r\n"
USAGE = {"prompt_tokens": 12, "completion_tokens": 3, "total_tokens": 15}
LIFETIME_SECONDS = 3600

truth = {}


class Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.received = transport, b""

    def data_received(self, data):
        self.received += data
        head, has_head, body = self.received.partition(b"\r\n\r\n")
        length = re.search(rb"(?i)content-length: *(\d+)", head)
        if not has_head or (length and len(body) < int(length[1])):
            return
        self.received = b""
        if head.startswith(b"POST"):
            self.answer(time.perf_counter(), json.loads(body))
        elif head.startswith(b"GET /truth"):
            self.transport.write(whole(json.dumps(truth).encode()))
            truth.clear()
        else:
            self.transport.write(whole(b"{}", status=b"404 Not Found"))

    def answer(self, began, request):
        word = re.findall(r"Say (\w+)", str(request["messages"]))[-1]
        delay, reply = int(request["model"]) / 1000, completion(request, word)
        if not delay:
            return self.transport.write(reply)

        def send_the_rest():
            truth[word] = 1000 * (time.perf_counter() - began)
            self.transport.write(reply[first:])

        loop = asyncio.get_running_loop()
        first = reply.find(b"}\n\n") + 3 if request.get("stream") else 0
        loop.call_later(delay / 2, self.transport.write, reply[:first])
        return loop.call_later(delay, send_the_rest)


def completion(request, word):
    about = {"id": "1", "created": 1, "model": "simulated"}
    if not request.get("stream"):
        message = {"role": "assistant", "content": word}
        choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
        reply = about | {"object": "chat.completion", "choices": choices, "usage": USAGE}
        return whole(json.dumps(reply).encode())
    parts = [{"choices": [{"index": 0, "delta": {"content": letter}}]} for letter in word]
    parts += [{"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], "usage": USAGE}]
    lines = [*(json.dumps(about | part) for part in parts), "[DONE]"]
    return whole("".join(f"data: {line}\n\n" for line in lines).encode(), b"text/event-stream")


def whole(body, kind=b"application/json", status=b"200 OK"):
    return HEAD % (status, kind, len(body)) + body


@contextmanager
def simulated_endpoint():
    """Its address, while it runs in a process of its own."""
    port = free_port()
    command = [sys.executable, "-m", __name__, str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


async def listen(port):
    await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", port, backlog=1024)
    print("listening", flush=True)
    await asyncio.sleep(LIFETIME_SECONDS)


if __name__ == "__main__":
    asyncio.run(listen(int(sys.argv[1])))
