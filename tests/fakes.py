"""A model endpoint and alert webhooks, on a real socket."""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def events(*documents):
    lines = (one if isinstance(one, str) else json.dumps(one) for one in documents)
    return "".join(f"data: {line}\n\n" for line in lines).encode()


def chunk(finish_reason=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish_reason}]}


class FakeServer(ThreadingHTTPServer):
    """Asked `Say 7`, it says `7`. Tests change how, through the attributes."""

    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}/v1"
        self.version, self.output_tokens = "fake-1", 10
        self.wrong, self.wrong_text = (), "no idea"
        self.before_reply = lambda number: None
        self.status = lambda number: 200
        self.script = []  # replies that come first: (status, headers, *bytes or pauses)
        self.pages = {}
        self.hook_status = lambda hook, alert: 200
        self.requests, self.alerts, self.dead_hooks = [], [], set()
        self.in_flight = self.most_in_flight = 0
        self.lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Tests kill clients on purpose."""

    def alerts_of(self, kind=None, hook="ops"):
        return [
            one for one in self.alerts if one["hook"] == hook and kind in (None, one.get("type"))
        ]

    def answer(self, body):
        word = body["messages"][-1]["content"].split()[-1]
        number = int(word) if word.isdigit() else -1
        with self.lock:
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
        self.before_reply(number)
        with self.lock:
            self.in_flight -= 1
        if (status := self.status(number)) != 200:
            return status, {}, json.dumps({"error": {"message": "it broke"}}).encode()
        is_wrong = number in self.wrong and body["model"] != "backup"
        text = self.wrong_text if is_wrong else word
        usage = {"prompt_tokens": 100, "completion_tokens": self.output_tokens}
        last = chunk("stop") | {"model": self.version, "usage": usage}
        return 200, {}, events(chunk(content=text), last, "[DONE]")


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        page = self.server.pages.get(self.path)
        if self.path == "/heartbeat":
            self.server.alerts.append({"hook": "heartbeat"})
        self.reply(404 if page is None else 200, {}, json.dumps(page).encode())

    def do_POST(self):
        server = self.server
        if server.socket.fileno() == -1:  # it has stopped, and only this connection is left
            return None
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path.startswith("/hook/"):
            hook = self.path.removeprefix("/hook/")
            if hook in server.dead_hooks:
                return self.reply(500, {}, b"")
            if (status := server.hook_status(hook, body)) != 200:
                return self.reply(status, {}, b"")
            server.alerts.append(body | {"hook": hook})
            return self.reply(200, {}, b"{}")
        server.requests.append({"path": self.path, "headers": self.headers, "body": body})
        if server.script:
            return self.reply(*server.script.pop(0))
        status, headers, *parts = server.answer(body)
        if status == 200 and len(parts) == 1:
            return self.reply_and_stay(headers, *parts)
        return self.reply(status, headers, *parts)

    def reply_and_stay(self, headers, body):
        """The usual reply. A connection and a thread for each would cost more than the test."""
        headers = headers | {"content-length": len(body)}
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        with suppress(OSError):
            self.wfile.write(f"HTTP/1.1 200 OK\r\n{head}\r\n".encode("latin-1") + body)
            self.close_connection = False

    def reply(self, status, headers, *parts):
        with suppress(OSError):
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            for part in parts:
                self.wfile.write(part) if isinstance(part, bytes) else time.sleep(part)
