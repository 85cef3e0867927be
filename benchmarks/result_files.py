"""The time and peak memory of importing 20,000 results, in each format.

The files are made from the tests' fixtures, which the real tools wrote. Each result is a copy of
one that a judge graded, with a question of its own and a reply of 1,000 characters.
"""

import json
import re
import sys
import tempfile
from multiprocessing import get_context
from pathlib import Path

from benchmarks.harness import measure

RESULTS = 20_000
FIXTURES = Path(__file__).parent.parent / "tests/transfer/result_files"
PADDING = " It lies on a river, and has been the seat of government for a long time."


def copies(text):
    reply = ("Paris." + "".join(f"{PADDING} {n}." for n in range(20)))[:1000]
    text = text.replace('"Paris"', f'"{reply}"')
    return (text.replace("France", f"land {number}") for number in range(RESULTS))


def inspect_parts():
    from monitor.transfer.readers.archives import open_zip

    with open_zip(FIXTURES / "judged.eval") as archive:
        header = json.loads(archive.read("header.json"))
        sample = archive.read("samples/1_epoch_1.json").decode()
    header["results"]["total_samples"] = RESULTS
    return header, sample


def write_list(path, frame, items):
    """In place of the string ITEMS in `frame`."""
    before, after = frame.split('"ITEMS"')
    with path.open("w") as file:
        file.write(before)
        file.writelines(("," if at else "") + item for at, item in enumerate(items))
        file.write(after)


def inspect_eval(path):
    if sys.version_info >= (3, 14):
        import zipfile
    else:
        from backports.zstd import zipfile
    header, sample = inspect_parts()
    with zipfile.ZipFile(path, "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("header.json", json.dumps(header))
        for number, text in enumerate(copies(sample)):
            archive.writestr(f"samples/{number}_epoch_1.json", text)


def inspect_json(path):
    header, sample = inspect_parts()
    indented = json.dumps(json.loads(sample), indent=2)
    write_list(path, json.dumps(header | {"samples": ["ITEMS"]}), copies(indented))


def promptfoo(path):
    output = json.loads((FIXTURES / "promptfoo.json").read_text())
    row = output["results"]["results"][0]
    output["results"]["results"] = ["ITEMS"]
    output["config"]["tests"] = [row["testCase"]] * RESULTS
    write_list(path, json.dumps(output, indent=2), copies(json.dumps(row, indent=2)))


def junit(path):
    text = (FIXTURES / "pytest.xml").read_text()
    failed = re.findall(r"(?s)<testcase .*?</testcase>", text)[1]
    test = failed.replace("Peru", "France").replace('"Cusco"', '"Paris"')
    with path.open("w") as file:
        file.write('<testsuite name="pytest">')
        file.writelines(copies(test))
        file.write("</testsuite>")


def main():
    for write in (inspect_eval, inspect_json, promptfoo, junit):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "results")
            # In another process, since a child's peak starts at that of its parent.
            writer = get_context("spawn").Process(target=write, args=(path,))
            writer.start()
            writer.join()
            command = [sys.executable, "-m", "monitor", "import", path, "--monitor", "m", "--json"]
            usage = measure(command, folder, DRIFTBELL_DATABASE_URL=f"sqlite:///{folder}/d.db")
            assert json.loads(Path(folder, "output").read_text())["results"] == RESULTS
            print(f"{write.__name__}: a file of {path.stat().st_size / 1e6:.0f} MB, {usage}")


if __name__ == "__main__":
    main()
