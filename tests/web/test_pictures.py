import html
import json
import re

from tests.web.images import PNG, data_url, read_pictures
from tests.web.in_process import TOKEN, client_of

SVG = b"<svg xmlns='http://www.w3.org/2000/svg'><script>alert(1)</script></svg>"
OWNER, READER = ({"authorization": f"Bearer {token}"} for token in (TOKEN, "to-read"))


def ask(project, *pictures, **evalset):
    """Case N shows picture N: a file's name, or a part of a message."""
    cases = []
    for number, picture in enumerate(pictures):
        case = {"id": f"c{number}", "expected": number}
        if isinstance(picture, str):
            case |= {"input": f"Say {number}", "images": [picture]}
        else:
            text = {"type": "text", "text": f"Say {number}"}
            case |= {"input": [{"role": "user", "content": [picture, text]}]}
        cases.append(json.dumps(case))
    (project.folder / "cases.jsonl").write_text("\n".join(cases))
    (project.folder / "a.png").write_bytes(PNG)
    project.save(evalset={"cases": "cases.jsonl", "grader": "exact", **evalset})
    read_pictures(project.server)
    project.run()


def sources(page):
    return [html.unescape(one) for one in re.findall(r'<img src="([^"]*)"', page.text)]


def test_only_a_plain_picture_that_was_asked_is_shown_and_only_from_here(project, server):
    source = {"type": "base64", "media_type": "image/png", "data": data_url(PNG).partition(",")[2]}
    ask(
        project,
        "a.png",
        {"type": "image", "source": source},
        f"{server.url}/elsewhere.png",
        {"type": "image_url", "image_url": {"url": data_url(SVG, "image/png")}},
    )
    server.wrong = [0]
    project.cli("run", "m")
    with client_of(project, None) as client:
        page = client.get("/runs/1")
        assert "img-src 'self' data:;" in page.headers["content-security-policy"]
        assert "is a link" in page.text and "not a PNG" in page.text
        first, second = sources(page)
        for picture in map(client.get, (first, second)):
            assert (picture.content, picture.headers["content-type"]) == (PNG, "image/png")
        for path in ("/cases?monitor=m&case=c0", "/compare?a=1&b=2"):
            assert sources(client.get(path)) == [first]
        digest = re.findall(r"bytes, (\w{8})]", page.text)[-1]
        assert client.get(f"/pictures/{digest}?monitor=m&case=c3").status_code == 404

        (project.folder / "a.png").write_bytes(PNG + b"another")
        page = client.get("/runs/1")
        assert sources(page) == [second] and "no longer in the eval set" in page.text
        assert client.get(first).status_code == 404


def test_a_blind_cases_picture_needs_the_right_to_reveal(project):
    ask(project, "a.png", blind=1)
    with client_of(project, read_token="to-read") as client:
        assert sources(client.get("/runs/1", headers=OWNER)) == []
        [address] = sources(client.get("/runs/1?reveal=true", headers=OWNER))
        assert client.get(address, headers=OWNER).content == PNG
        assert client.get(address).status_code == 401
        assert client.get(address, headers=READER).status_code == 403
        assert client.get(address.replace("&reveal=True", ""), headers=READER).status_code == 404
