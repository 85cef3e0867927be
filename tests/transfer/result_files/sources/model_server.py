"""An OpenAI-style model for the tools to call. What it does depends on words in the prompt."""

import json
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ANSWERS = {"France": "Paris", "Peru": "Cusco", "Japan": "Tokyo", "Chad": "I can't help with that."}


def answer(prompt):
    if "<Rubric>" in prompt:
        return json.dumps({"pass": True, "score": 0.8, "reason": "polite enough"})
    if "GRADE:" in prompt:
        return "It matches.\nGRADE: C"
    if "ANSWER: $LETTER" in prompt:
        return "ANSWER: " + next(line[0] for line in prompt.splitlines() if ") Paris" in line)
    return next((city for land, city in ANSWERS.items() if land in prompt), "The capital of")


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = str(request["messages"][-1]["content"])
        time.sleep(30 if "Slowland" in prompt else 0.02)
        if "Atlantis" in prompt or request["model"] == "broken":
            return self.send(400, {"error": {"message": "the model is not available"}})
        choice = {"index": 0, "message": {"role": "assistant", "content": answer(prompt)}}
        choice["finish_reason"] = "length" if "Tuvalu" in prompt else "stop"
        usage = {"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 25}
        reply = {"id": "reply", "model": request["model"] + "-0613", "usage": usage}
        return self.send(200, reply | {"choices": [choice], "object": "chat.completion"})

    def send(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Model).serve_forever()
