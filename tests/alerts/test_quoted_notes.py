import re


def test_a_note_is_quoted_only_for_the_first_change_after_it(project, server):
    project.write_cases(range(16))
    project.run(3)
    for text, version, wrong in (
        ("v2", "b", range(10)),
        ("fixed", "c", ()),
        ("v4", "d", range(10)),
    ):
        project.json("note", text)
        server.version, server.wrong = version, wrong
        project.run(code=1 if wrong else 0)
    quoted = [re.findall("Noted before .+? UTC: (.+)", one["message"]) for one in server.alerts]
    assert list(filter(None, quoted)) == [["v2"], ["v2"], ["fixed"], ["v4"], ["v4"]]
