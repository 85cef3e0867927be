"""Someone who does what a page says, with stand-ins in place of the hosts that it names."""

import os
import re
import subprocess

import yaml

from tests.docs.manual import commands, words
from tests.shared import ROOT
from tests.waiting import wait_for

CONFIG = "driftbell.yaml"
SERVICE = "https://bell.example.com"


class Reader:
    def __init__(self, project, monkeypatch):
        self.project, self.monkeypatch, self.folder = project, monkeypatch, project.folder
        self.config, self.service, self.database_url = {}, None, None
        self.finished = {}

    def follow(self, examples, exits=None):
        """`exits` has the commands that should not exit 0, by their first words."""
        self.exits = exits or {}
        for example in examples:
            if example.language == "yaml":
                self.add(yaml.safe_load(example.text))
            elif example.language == "sh":
                for command in commands(example.text):
                    program, *arguments = words(command)
                    getattr(self, f"_{program}")(arguments, command)
            else:
                (self.folder / example.file).write_text(example.text)

    def add(self, keys):
        """An endpoint, a monitor or a channel takes the place of any with its name."""
        for key, value in keys.items():
            is_named = key in ("endpoints", "monitors", "alerts")
            self.config[key] = self.config.get(key, {}) | value if is_named else value
        # With its real hosts, it is in a file that only a check which calls nothing reads.
        (self.folder / "as-written.yaml").write_text(yaml.safe_dump(self.config))
        checked = self.project.cli("check", "--cases", 0, "--config", "as-written.yaml")
        assert checked.code == 0, checked.err
        local = yaml.safe_load(self._local(yaml.safe_dump(self.config)))
        for endpoint in local.get("endpoints", {}).values():
            endpoint.setdefault("price", {"input": 1, "output": 1})  # none is listed for loopback
        (self.folder / CONFIG).write_text(yaml.safe_dump(local))

    def _local(self, text):
        text = re.sub(r"(slack|mailtos|pagerduty)://[^\s'\"]+", self.project.hook("ops"), text)
        return re.sub(r"https?://[\w.:-]+", f"http://{self.project.server.address}", text)

    def _driftbell(self, arguments, command):
        if arguments == ["serve"]:
            return self._serve()
        given = [os.path.expandvars(one) for one in words(self._at_the_service(command))[1:]]
        finished = self.finished[" ".join(arguments)] = self.project.cli(*given)
        expected = [code for start, code in self.exits.items() if " ".join(given).startswith(start)]
        assert finished.code == (expected or [0])[0], (command, finished)
        if arguments[0] == "init":
            self.config = {}
            written = yaml.safe_load((self.folder / CONFIG).read_text())
            self.add({key: value for key, value in written.items() if value})
        return None

    def _serve(self):
        self.service = self.project.serve()
        for name in self.config["monitors"]:
            wait_for(lambda name=name: len(self.service.finished(name)) >= 3)

    def _at_the_service(self, command):
        if SERVICE not in command:
            return command
        self.service = self.service or self.project.serve()
        return command.replace(SERVICE, self.service.url)

    def _curl(self, arguments, command):
        assert SERVICE in command
        self._shell(f"{self._at_the_service(command)} --fail-with-body --silent")

    def _echo(self, arguments, command):
        self._shell(self._local(command))

    def _shell(self, command):
        done = subprocess.run(["sh", "-c", command], capture_output=True, text=True)
        assert done.returncode == 0, (command, done)

    def _export(self, arguments, command):
        for name, _, value in (one.partition("=") for one in arguments):
            is_database = name == "DRIFTBELL_DATABASE_URL"
            self.monkeypatch.setenv(name, self.database_url if is_database else self._local(value))

    # These need more than this machine may have, so they are held against what they would use.

    def _pip(self, arguments, command):
        assert (ROOT / arguments[1] / "pyproject.toml").is_file()

    def _docker(self, arguments, command):
        image = (ROOT / "Dockerfile").read_text()
        if arguments[0] == "exec":
            assert self.project.cli(*arguments[3:], "--help").code == 0
        elif arguments[0] == "run":
            assert all(f"VOLUME {one}" in image for one in re.findall(r"driftbell:(/\w+)", command))
            assert all(f"EXPOSE {one}" in image for one in re.findall(r":(\d+) ", command))
            self._check_variables(dict(re.findall(r"-e (\w+)=?(\S*)", command)))

    def _check_variables(self, variables):
        empty = self.folder / "container"
        empty.mkdir(exist_ok=True)
        with self.monkeypatch.context() as inside:
            inside.chdir(empty)
            for name, value in variables.items():
                assert f"`{name}`" in (ROOT / "docs/reference/config.md").read_text()
                given = value.replace("/config/", f"{self.folder}/")
                inside.setenv(name, given or self.project.hook("ops"))
            checked = self.project.cli("check", "--cases", 0)
        assert checked.code == 0, checked.err

    def _kubectl(self, arguments, command):
        self.secret = arguments[3]

    def _helm(self, arguments, command):
        given = dict(re.findall(r"--set(?:-file)? ([\w.]+)=(\S+)", command))
        assert given["existingSecret"] == self.secret
        for path in given:
            values = yaml.safe_load((ROOT / arguments[3] / "values.yaml").read_text())
            for key in path.split("."):
                values = values[key]
