from tests.web.in_process import TOKEN, client_of

OWNER, READER, PIPELINE = (
    {"authorization": f"Bearer {token}"} for token in (TOKEN, "to-read", "to-push")
)


def test_a_note_is_added_and_removed_by_command_api_and_form_by_those_who_may(on_both):
    project = on_both
    project.write_cases(range(2))
    project.run()
    first, second = (project.json("note", text) for text in ("one", "two"))
    assert project.cli("notes").out.splitlines()[-1].split()[0] == first["id"]
    assert project.json("note", "--delete", first["id"]) == first
    for arguments in (("--delete", first["id"]), ("text", "--delete", second["id"]), ()):
        assert project.cli("note", *arguments).code == 2
    with client_of(project, push_token="to-push", read_token="to-read") as client:
        csrf, address = client.site.guard.sessions.form_key, f"/api/v1/notes/{second['id']}"
        form = {"text": "<b>three", "monitor": "m", "time": "5m", "back": "/monitors/m"}
        for headers, key in ((READER, csrf), (PIPELINE, csrf), (OWNER, "")):
            for path in ("/notes", f"/notes/{second['id']}/remove"):
                sent = client.post(path, data=form | {"csrf": key}, headers=headers)
                assert sent.status_code == 403
        for headers, status in ((READER, 403), (PIPELINE, 403), ({}, 401)):
            assert client.delete(address, headers=headers).status_code == status
        assert 'method="post"' not in client.get("/notes", headers=READER).text

        client.headers.update(OWNER)
        assert client.delete(address).json() == second
        assert client.delete(address).status_code == 404
        form["csrf"] = csrf
        refused = client.post("/notes", data=form | {"time": "2999-01-01"})
        assert refused.status_code == 400
        assert "in the future" in refused.text and 'value="&lt;b&gt;three"' in refused.text
        assert client.post("/notes", data=form).headers["location"] == "/monitors/m#notes"
        [third] = project.json("notes")
        assert (third["monitor"], third["text"]) == ("m", "<b>three")
        remove = f"/notes/{third['id']}/remove"
        assert all(remove in client.get(path).text for path in ("/notes", "/monitors/m"))
        removed = client.post(remove, data={"csrf": csrf, "back": "//elsewhere.example"})
        assert (removed.headers["location"], project.json("notes")) == ("/notes", [])
