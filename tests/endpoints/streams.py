"""One reply in each wire format: it thinks, says something, and calls a tool."""

import json

from tests.fakes import chunk, events

TEXT = "héllo\u2028wörld"
CALL = {"name": "look", "arguments": '{"a": 1}'}


def raw(*documents):
    return events(*(json.dumps(one, ensure_ascii=False) for one in documents))


def block(index, kind, **delta):
    return {"type": "content_block_delta", "index": index, "delta": {"type": kind, **delta}}


ANTHROPIC_USAGE = {
    "input_tokens": 5,
    "cache_read_input_tokens": 128_955,
    "cache_creation_input_tokens": 1253,
    "output_tokens": 1,
}
RESPONSE = {
    "model": "served-1",
    "status": "completed",
    "output": [
        {"type": "reasoning", "summary": [{"text": "hmm"}]},
        {"type": "message", "content": [{"type": "output_text", "text": TEXT}]},
        {"type": "function_call", **CALL},
    ],
    "usage": {
        "input_tokens": 20,
        "output_tokens": 9,
        "output_tokens_details": {"reasoning_tokens": 4},
    },
}
GEMINI = {
    "modelVersion": "served-1",
    "candidates": [
        {
            "content": {
                "parts": [
                    {"text": "hmm", "thought": True},
                    {"text": TEXT},
                    {"functionCall": {"name": "look", "args": {"a": 1}}},
                ]
            },
            "finishReason": "STOP",
        }
    ],
    "usageMetadata": {
        "promptTokenCount": 20,
        "candidatesTokenCount": 150,
        "thoughtsTokenCount": 380,
        "totalTokenCount": 550,
    },
}
CHAT_USAGE = {"prompt_tokens": 20, "completion_tokens": 9}

STREAMED = {
    "openai": b": keep-alive\r\n\r\n"
    + raw(
        chunk(reasoning_content="hmm") | {"model": "served-1"},
        chunk(content=TEXT),
        chunk(
            tool_calls=[{"index": 0, "id": "1", "function": {"name": "look", "arguments": '{"a"'}}]
        ),
        chunk("tool_calls", tool_calls=[{"index": 0, "function": {"arguments": ": 1}"}}]),
        {"choices": [], "usage": CHAT_USAGE},
    )
    + b"data: [DONE]",
    "openai-responses": raw(
        {"type": "response.reasoning_summary_text.delta", "delta": "hmm"},
        {"type": "response.output_text.delta", "delta": TEXT},
        {"type": "response.completed", "response": RESPONSE},
    ),
    "anthropic": raw(
        {"type": "message_start", "message": {"model": "served-1", "usage": ANTHROPIC_USAGE}},
        block(0, "thinking_delta", thinking="hmm"),
        block(1, "text_delta", text=TEXT),
        {
            "type": "content_block_start",
            "index": 2,
            "content_block": {"type": "tool_use", "name": "look"},
        },
        block(2, "input_json_delta", partial_json=CALL["arguments"]),
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use"},
            "usage": {"output_tokens": 9},
        },
        {"type": "message_stop"},
    ),
    "gemini": raw(GEMINI).replace(b"\n", b"\r\n"),
}
WHOLE = {
    "openai": {
        "model": "served-1",
        "choices": [
            {
                "message": {
                    "content": f"<think>hmm</think>{TEXT}",
                    "tool_calls": [{"function": CALL}],
                }
            }
        ],
        "usage": CHAT_USAGE,
    },
    "openai-responses": RESPONSE,
    "anthropic": {
        "model": "served-1",
        "content": [
            {"type": "thinking", "thinking": "hmm"},
            {"type": "text", "text": TEXT},
            {"type": "tool_use", "name": "look", "input": {"a": 1}},
        ],
        "stop_reason": "tool_use",
        "usage": ANTHROPIC_USAGE | {"output_tokens": 9},
    },
    "gemini": GEMINI,
}
TOKENS = {
    "openai": (20, 9),
    "openai-responses": (20, 9),
    "anthropic": (130_213, 9),
    "gemini": (20, 530),
}
