"""What module code can and cannot reach."""

import socket
import tempfile
from pathlib import Path

import pytest
from django.conf import settings
from django.urls import reverse

from core.errors import Refused
from engine import sandbox
from engine.jobs import Command, Job
from engine.process import scratch_engine
from provisioning.runs import services, workers
from provisioning.variables.models import Category
from tests.support.cast import client_of, log_of, outputs_of, work

SHELL = """
variable "script" { type = string }
resource "terraform_data" "shell" {
  provisioner "local-exec" { command = var.script }
}
"""
READS_A_FILE = """
variable "path" {
  validation {
    condition     = !fileexists(var.path)
    error_message = "It says: ${try(file(var.path), "")}"
  }
}
"""


@pytest.fixture
def private_file():
    with tempfile.NamedTemporaryFile("w", dir=settings.DATA_DIR) as file:
        print("portal-only-text", file=file, flush=True)
        yield Path(file.name)


def test_a_run_sees_its_own_variables_but_not_the_portals_files_environment_or_processes(
    live, private_file, monkeypatch
):
    monkeypatch.setenv("FORMWORK_PRIVATE", "portal-only-text")
    live.set(live.project, "REGION", "west", Category.ENVIRONMENT)
    live.offer(SHELL)
    script = f"""
        echo "region=$REGION in $(pwd)"
        cat {private_file}; ls {settings.DATA_DIR}/runs {Path(__file__).parent} || echo no-folders
        env; cat /proc/*/environ /proc/*/cmdline | tr '\\0' '\\n'
        touch /usr/made /formwork/providers/made /formwork/cli.tfrc 2>&1 | grep -c Read-only
        grep CapEff /proc/self/status
    """
    said = [
        line.partition("(local-exec): ")[2]
        for line in log_of(work(live.order({"script": script}))).split("\n")
    ]
    assert {"region=west in /formwork/module", "no-folders", "3", "CapEff:\t0000000000000000"} <= set(said)
    assert [line for line in said if "portal-only-text" in line or "pytest" in line or "DJANGO" in line] == []
    assert "TF_HTTP_PASSWORD=(hidden)" in said


def test_without_the_sandbox_runs_work_and_admins_are_told(live, private_file, monkeypatch):
    monkeypatch.setenv("FORMWORK_SANDBOX", "off")
    monkeypatch.setenv("FORMWORK_PRIVATE", "from-the-environment")
    live.offer(SHELL)
    run = work(live.order({"script": f"cat {private_file}; env"}))
    assert run.status == "applied"
    assert "portal-only-text" in log_of(run)
    assert "from-the-environment" not in log_of(run)
    url = reverse("catalog", args=["acme"])
    assert "FORMWORK_SANDBOX is off" in client_of(live.owner).get(url).text
    assert "sandbox" not in client_of(live.requester).get(url).text


def test_admins_are_told_of_a_worker_that_has_no_sandbox(cast):
    admin, url = client_of(cast.owner), reverse("modules", args=["acme"])
    assert "without a sandbox" not in admin.get(url).text
    workers.report_worker("far-away", slots=1, sandbox_obstacle="No user namespaces here.")
    assert "No user namespaces here." in admin.get(url).text


def test_a_rule_cannot_read_the_portals_files(cast, private_file, monkeypatch):
    cast.offer(READS_A_FILE)
    assert cast.order({"path": str(private_file)}).status == "plan_queued"
    monkeypatch.setenv("FORMWORK_SANDBOX", "off")
    with pytest.raises(Refused, match="portal-only-text"):
        cast.order({"path": str(private_file)}, name="exposed")


def test_reading_and_checking_have_no_network():
    with socket.create_server(("127.0.0.1", 0)) as server, scratch_engine() as engine:
        address = f"http://127.0.0.1:{server.getsockname()[1]}"
        backend = f'terraform {{\n backend "http" {{\n address = "{address}"\n retry_max = 0\n }}\n}}'
        (engine.folder / "main.tf").write_text(backend)
        assert "connection refused" in " ".join(
            engine.capture("init", "-no-color", timeout=20).stderr.split()
        )


def test_a_data_folder_inside_a_shared_path_stays_hidden(tmp_path, monkeypatch):
    for name in ("tool", "data/key"):
        (tmp_path / "shared" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "shared" / name).write_text(name)
    monkeypatch.setenv("FORMWORK_SANDBOX_PATHS", str(tmp_path / "shared"))
    monkeypatch.setenv("FORMWORK_DATA_DIR", str(tmp_path / "shared/data"))
    confinement = sandbox.options(writable={}, readable={}, network=False)
    job = Job(tmp_path / "job")
    job.start(Command(["/usr/bin/find", ".", "-type", "f"], tmp_path / "shared", {}, confinement))
    assert (job.wait(20), job.output.read_text()) == (0, "./tool\n")


def test_a_link_left_by_the_module_is_not_followed(live, tmp_path):
    foreign = tmp_path / "errored.tfstate"
    foreign.write_text('{"version": 4, "serial": 9, "lineage": "foreign", "resources": []}')
    live.offer(SHELL)
    run = work(live.order({"script": f"ln -s {foreign} errored.tfstate; mkdir shut; chmod 0 shut; exit 1"}))
    assert run.status == "errored"
    assert not run.workspace.state_versions.filter(lineage="foreign").exists()
    assert foreign.exists()
    assert not (settings.DATA_DIR / "runs" / run.pk).exists()


def test_a_plan_that_holds_absolute_paths_applies_in_another_data_folder(live, settings, tmp_path):
    live.offer({"main.tf": 'output "text" { value = file("${abspath(path.root)}/note") }', "note": "kept"})
    run = work(live.order({}, auto_apply=False))
    settings.DATA_DIR = tmp_path
    services.confirm(live.requester, run)
    assert outputs_of(work(run)) == {"text": "kept"}
