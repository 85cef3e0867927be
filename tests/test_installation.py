import os
import re
import subprocess
import sys
import sysconfig
import zipfile

from tests.docs.manual import README, examples
from tests.shared import ROOT
from tests.waiting import free_port


def without_figures(text):
    return re.sub(r"\d+( [A-Z][a-z]{2} )?", "", text)


def test_the_demo_runs_from_a_wheel_and_leaves_the_users_folder_alone(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "installed")
    (folder := tmp_path / "user").mkdir()
    # Without `site`, the editable install of the checkout cannot be found.
    paths = os.pathsep.join((str(tmp_path / "installed"), sysconfig.get_path("purelib")))
    own = {"PYTHONPATH": paths, "DRIFTBELL_DATABASE_URL": f"sqlite:///{folder}/mine.db"}
    command = [
        sys.executable,
        "-S",
        "-m",
        "monitor",
        "demo",
        "--stay",
        "0",
        "--port",
        str(free_port()),
    ]
    demo = subprocess.run(
        command, cwd=folder, env=os.environ | own, capture_output=True, text=True, timeout=300
    )
    assert demo.returncode == 0, demo.stderr
    story = (
        "SIMULATED",
        "The baseline",
        "PROBE",
        "ALERT",
        "RECOVERED",
        "deployed prompt v2.3",
        "To watch something real",
    )
    places = [demo.stdout.index(words) for words in story]
    assert places == sorted(places)
    assert "main changed, seen in its model name" in demo.stdout
    assert "The probe first saw the endpoint change" in demo.stdout
    assert list(folder.iterdir()) == []
    for line in examples(README)[-1].text.splitlines():
        assert without_figures(line.removesuffix(" ...")) in without_figures(demo.stdout)


def test_help_imports_nothing_heavy():
    code = "import sys, monitor.cli.main; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "typer" in modules.split()
    assert not {"sqlalchemy", "numpy", "pydantic", "rich", "httpx"} & set(modules.split())
