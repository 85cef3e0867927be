"""The Helm chart, installed in a real API server. It has no nodes, so no pod runs there."""

import base64
import json
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest
import yaml

from tests.waiting import free_port, wait_for

ROOT = Path(__file__).parents[2]
BIN, CHART = ROOT / ".venv/kubernetes/bin", ROOT / "deploy/helm"
TOKEN = "of-the-test"
# Stands in for the Prometheus Operator's own definition, and checks no field.
SERVICE_MONITORS = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: servicemonitors.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: ServiceMonitor, plural: servicemonitors}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
"""

pytestmark = pytest.mark.skipif(
    not (BIN / "helm").exists(), reason="the chart's tests need micromamba, to get their programs"
)


class Cluster:
    def __init__(self, folder, port):
        self.folder, self.url = folder, f"https://127.0.0.1:{port}"
        headers = {"authorization": f"Bearer {TOKEN}"}
        self.http = httpx.Client(base_url=self.url, verify=False, headers=headers, timeout=30)

    def is_up(self):
        with suppress(httpx.TransportError):
            return self.http.get("/readyz").is_success

    def create(self, path, thing):
        answer = self.http.post(path, json=thing, params={"fieldValidation": "Strict"})
        assert answer.is_success, answer.text

    def get(self, kind, name, group="api/v1"):
        return self.http.get(f"/{group}/namespaces/bell/{kind}/{name}").raise_for_status().json()

    def helm(self, *arguments):
        access = ["--kube-apiserver", self.url, "--kube-token", TOKEN]
        access += ["--kube-insecure-skip-tls-verify", "--namespace", "bell"]
        command, home = [BIN / "helm", *arguments, *access], {"HOME": str(self.folder)}
        return subprocess.run(command, capture_output=True, text=True, env=home, check=False)

    def install(self, name, values):
        file = self.folder / "values.yaml"
        file.write_text(json.dumps({"image": {"repository": "driftbell"}} | values))
        return self.helm("upgrade", "--install", name, CHART, "--values", file)

    def admit_pod(self, name):
        """A controller would make it. The namespace takes only pods that are `restricted`."""
        template = self.get("deployments", name, "apis/apps/v1")["spec"]["template"]
        template["metadata"]["generateName"] = "pod-"
        self.create("/api/v1/namespaces/bell/pods", template)
        return template["spec"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("cluster"), free_port()
    store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    (folder / "tokens").write_text(f"{TOKEN},tester,1,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", "key"], cwd=folder, check=True)
    etcd = [BIN / "etcd", "--unsafe-no-fsync", f"--listen-peer-urls={peer}"]
    etcd += [f"--listen-client-urls={store}", f"--advertise-client-urls={store}"]
    api = [
        BIN / "kube-apiserver",
        *(f"--etcd-servers={store}", f"--secure-port={port}", "--cert-dir=certificates"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"),
        *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24"),
        *("--token-auth-file=tokens", "--disable-admission-plugins=ServiceAccount"),
        *("--service-account-key-file=key", "--service-account-signing-key-file=key"),
        "--service-account-issuer=https://127.0.0.1",
    ]
    with ExitStack() as stack:
        for command in (etcd, api):
            process = stack.enter_context(subprocess.Popen(command, cwd=folder))
            stack.callback(process.kill)
        made = Cluster(folder, port)
        wait_for(made.is_up)
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        made.create("/api/v1/namespaces", {"metadata": {"name": "bell", "labels": labels}})
        definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
        made.create(definitions, yaml.safe_load(SERVICE_MONITORS))
        wait_for(lambda: made.http.get("/apis/monitoring.coreos.com/v1").is_success)
        yield made


def test_one_pod_keeps_its_history_and_its_commands_work(cluster, project, monkeypatch):
    project.endpoint["api_key"] = "${MODEL_KEY}"
    project.save(evalset={"cases": "cases.jsonl", "prompt": "{{input}}"})
    texts = {
        name: (project.folder / name).read_text() for name in ("driftbell.yaml", "cases.jsonl")
    }
    values = {"config": texts["driftbell.yaml"], "files": {"cases.jsonl": texts["cases.jsonl"]}}
    done = cluster.install("driftbell", values | {"secrets": {"MODEL_KEY": "a: 'b' #c"}})
    assert done.returncode == 0, done.stderr
    pod = cluster.admit_pod("driftbell")
    assert cluster.get("configmaps", "driftbell")["data"] == texts
    key = base64.b64decode(cluster.get("secrets", "driftbell")["data"]["MODEL_KEY"]).decode()
    assert key == "a: 'b' #c"

    monkeypatch.setenv("MODEL_KEY", key)
    (migration,), (container,) = pod["initContainers"], pod["containers"]
    assert project.cli(*migration["args"]).code == 0
    assert container["args"] == ["serve"]
    service = project.serve("--host", "127.0.0.1")
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        # The kubelet has no token, and names the pod by its address.
        path = container[probe]["httpGet"]["path"]
        assert service.http.get(path, headers={"host": "10.0.0.7:8420"}).status_code == 200

    assert cluster.helm("uninstall", "driftbell").returncode == 0
    assert "deletionTimestamp" not in cluster.get("persistentvolumeclaims", "driftbell")["metadata"]


def test_an_upgrade_to_a_fleet_with_an_ingress_and_a_service_monitor(cluster):
    values = {"config": "monitors: {}", "existingSecret": "keys"}
    assert cluster.install("big", values).returncode == 0
    values |= {"replicas": 3, "postgres": {"secret": "database"}}
    values |= {"ingress": {"host": "bell.example.com"}, "serviceMonitor": {"enabled": True}}
    done = cluster.install("big", values)
    assert done.returncode == 0, done.stderr
    pod = cluster.admit_pod("big-driftbell")
    for container in (*pod["initContainers"], *pod["containers"]):
        variables = {one["name"]: one for one in container["env"]}
        source = variables["DRIFTBELL_DATABASE_URL"]["valueFrom"]["secretKeyRef"]
        assert source == {"name": "database", "key": "url"}
        assert variables["DRIFTBELL_PUBLIC_URL"]["value"] == "https://bell.example.com"
    assert not any("persistentVolumeClaim" in volume for volume in pod["volumes"])
    assert cluster.get("ingresses", "big-driftbell", "apis/networking.k8s.io/v1")
    scrape = cluster.get("servicemonitors", "big-driftbell", "apis/monitoring.coreos.com/v1")
    labels = cluster.get("services", "big-driftbell")["metadata"]["labels"]
    assert scrape["spec"]["selector"]["matchLabels"].items() <= labels.items()
    assert labels[scrape["spec"]["jobLabel"]] == "driftbell"


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"replicas": 2}, "several replicas need Postgres"),
        ({"config": ""}, "--set-file config="),
        ({"postgres": {"url": "postgresql://host/db"}}, "'url' not allowed"),
        ({"serviceMonitor": {"enabled": True}}, "needs secrets.DRIFTBELL_READ_TOKEN"),
    ],
)
def test_a_mistake_in_the_values_is_named(cluster, values, cause):
    refused = cluster.install("wrong", {"config": "monitors: {}"} | values)
    assert refused.returncode and cause in refused.stderr, refused.stderr
