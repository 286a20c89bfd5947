"""A rollout on a real `formwork serve`, against the bare engine commands at the same parallelism.

Each side upgrades the same module, which uses the random provider, in as many workspaces.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import django
import requests

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

from engine import tools  # noqa: E402
from tests.support.api import document  # noqa: E402
from tests.support.commands import interpreter, succeeded  # noqa: E402
from tests.support.portal import ADMIN, formwork, serving, wait_for  # noqa: E402

TARGET = 1.5
PATIENCE_SECONDS = 3600
OLD = """
variable "title" {
  type = string
}
resource "random_pet" "name" {
  prefix = var.title
}
output "name" {
  value = random_pet.name.id
}
"""
NEW = OLD + 'resource "random_id" "suffix" {\n  byte_length = 4\n}\n'
PLANNING = [["init"], ["plan", "-out=plan"], ["show", "-json", "plan"]]
UPGRADING = [*PLANNING, ["apply", "plan"]]

_ORDER = """
from core.models import Project, User
from provisioning.nocode import offerings, requests
from registry.services import publish
from tests.support.modules import package_of

admin, project = User.objects.get(), Project.objects.get()
old, new = (
    publish(admin, project.organization, package_of(source), name="pet", provider="random", version=version)
    for source, version in (({old!r}, "1.0.0"), ({new!r}, "2.0.0"))
)
offering = offerings.offer(admin, old)
for name in (f"pet-{{number}}" for number in range({count})):
    requests.order(admin, offering, project, name=name, answers={{"title": name}}, request_key=name)
print(offering.pk)
"""
_APPLIED = "from provisioning.runs.models import Run; print(Run.objects.filter(status='applied').count())"


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


class ByHand:
    """With local state, and in a new folder each time, as a pipeline's job has."""

    def __init__(self, folder: Path, count: int, parallelism: int) -> None:
        self.folder, self.count, self.parallelism = folder, count, parallelism
        folder.mkdir()
        mirror = (
            f'provider_installation {{\n  filesystem_mirror {{\n    path = "{tools.mirror_dir()}"\n  }}\n}}\n'
        )
        (folder / "mirror.tfrc").write_text(mirror)
        self.state = b""
        self.state = (self._run("first", OLD, UPGRADING) / "terraform.tfstate").read_bytes()

    def seconds_for(self, commands: list[list[str]]) -> float:
        def one(number: int) -> None:
            shutil.rmtree(self._run(str(number), NEW, commands))

        with ThreadPoolExecutor(self.parallelism) as pool:
            return timed(lambda: list(pool.map(one, range(self.count))))

    def _run(self, name: str, source: str, commands: list[list[str]]) -> Path:
        own = self.folder / name
        own.mkdir()
        (own / "main.tf").write_text(source)
        (own / "terraform.tfvars").write_text('title = "pet"')
        if self.state:
            (own / "terraform.tfstate").write_bytes(self.state)
        environment = {"TF_CLI_CONFIG_FILE": str(self.folder / "mirror.tfrc"), "CHECKPOINT_DISABLE": "1"}
        for command in commands:
            engine = [str(tools.path(tools.OPENTOFU)), *command]
            subprocess.run(
                engine, cwd=own, env=environment | {"HOME": str(own)}, capture_output=True, check=True
            )
        return own


def measure(folder: Path, count: int, parallelism: int) -> list[tuple[str, float, float]]:
    """For each step, the portal's seconds and the bare commands'."""
    by_hand = ByHand(folder / "by-hand", count, parallelism)
    # A rollout leaves one worker free for people's own requests.
    with (
        serving(folder, "--no-examples", "--workers", str(parallelism + 1)) as portal,
        interpreter(folder) as python,
    ):
        token = succeeded(formwork(folder, "setup", "--org", "acme", "--admin", ADMIN)).split()[-1]

        def call(method: str, path: str, body: object = None) -> Any:
            headers = {"Authorization": f"Bearer {token}"}
            reply = requests.request(
                method, f"{portal.url}/api/v2/{path}", json=body, headers=headers, timeout=60
            )
            reply.raise_for_status()
            return reply.json()["data"]

        def until(column: str, value: object) -> None:
            wait_for(lambda: call("GET", path)["attributes"][column] == value, PATIENCE_SECONDS, every=1)

        def step(action: str, column: str, value: object) -> float:
            return timed(lambda: call("POST", f"{path}/actions/{action}")) + timed(
                lambda: until(column, value)
            )

        offering = python(_ORDER.format(old=OLD, new=NEW, count=count))
        wait_for(lambda: python(_APPLIED) == str(count), PATIENCE_SECONDS, every=2)
        made = call("POST", f"no-code-modules/{offering}/rollouts", document(version="2.0.0"))
        path = f"rollouts/{made['id']}"
        checking = timed(lambda: until("fits", {"fits": count}))
        call("PATCH", path, document(concurrency=parallelism))
        rehearsing = step("rehearse", "rehearsals", {"in_place": count}), by_hand.seconds_for(PLANNING)
        rolling = step("start", "outcomes", {"done": count}), by_hand.seconds_for(UPGRADING)
    together = checking + rehearsing[0] + rolling[0], rehearsing[1] + rolling[1]
    return [("rehearsal", *rehearsing), ("rollout", *rolling), ("both, and checking all answers", *together)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workspaces", type=int, default=200)
    parser.add_argument("--parallelism", type=int, default=2)
    options = parser.parse_args()
    for name in (tools.OPENTOFU, "terraform-provider-random"):
        tools.install(name)
    with tempfile.TemporaryDirectory(prefix="formwork-benchmark-") as folder:
        steps = measure(Path(folder), options.workspaces, options.parallelism)
    print(f"{options.workspaces} workspaces, {options.parallelism} at once (target: at most {TARGET} times)")
    for name, portal, bare in steps:
        verdict = "  over the target" * (portal / bare > TARGET)
        print(f"  {name:<32}{portal:7.1f} s against{bare:7.1f} s{portal / bare:7.2f}{verdict}")


if __name__ == "__main__":
    main()
