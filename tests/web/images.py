"""Pictures for cases, and a fake model that can be shown them."""

from base64 import b64decode, b64encode

PNG = b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


def data_url(content, media_type="image/png"):
    return f"data:{media_type};base64,{b64encode(content).decode()}"


def read_pictures(server):
    """It answers the text of a prompt that has parts."""
    answer = server.answer

    def answer_the_text(body):
        content = body["messages"][-1]["content"]
        if isinstance(content, list):
            content = " ".join(part.get("text", "") for part in content)
        return answer(body | {"messages": [{"content": content}]})

    server.answer = answer_the_text
