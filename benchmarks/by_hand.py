"""The yardstick: the bare engine commands on a small module that uses the random provider."""

import shutil
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from engine import tools

MODULE = """
variable "label" {
  type = string
}
resource "random_pet" "name" {
  prefix = var.label
}
output "name" {
  value = random_pet.name.id
}
"""
PLANNING = [["init"], ["plan", "-out=plan"], ["show", "-json", "plan"]]
APPLYING = [*PLANNING, ["apply", "plan"]]


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


class ByHand:
    """With local state, and in a new folder each time, as a pipeline's job has."""

    def __init__(self, folder: Path, source: str = MODULE) -> None:
        self.folder, self.source, self.state = folder, source, b""
        self.engine = str(tools.path(tools.OPENTOFU))
        tools.install("terraform-provider-random")
        folder.mkdir()
        mirror = f'filesystem_mirror {{\n path = "{tools.mirror_dir()}"\n}}'
        (folder / "mirror.tfrc").write_text(f"provider_installation {{\n{mirror}\n}}\n")

    def move_on_to(self, source: str) -> None:
        """Later commands find the present module applied."""
        self.state = (self._run("first", APPLYING) / "terraform.tfstate").read_bytes()
        self.source = source

    def seconds_for(self, commands: list[list[str]], count: int = 1, parallelism: int = 1) -> float:
        def one(number: int) -> None:
            shutil.rmtree(self._run(str(number), commands))

        with ThreadPoolExecutor(parallelism) as pool:
            return timed(lambda: list(pool.map(one, range(count))))

    def seconds_for_version(self) -> float:
        return timed(lambda: self._engine(["version"], self.folder))

    def _run(self, name: str, commands: list[list[str]]) -> Path:
        own = self.folder / name
        own.mkdir()
        (own / "main.tf").write_text(self.source)
        (own / "terraform.tfvars").write_text('label = "pet"')
        if self.state:
            (own / "terraform.tfstate").write_bytes(self.state)
        for command in commands:
            self._engine(command, own)
        return own

    def _engine(self, command: list[str], folder: Path) -> None:
        environment = {"TF_CLI_CONFIG_FILE": str(self.folder / "mirror.tfrc"), "CHECKPOINT_DISABLE": "1"}
        environment["HOME"] = str(folder)
        subprocess.run([self.engine, *command], cwd=folder, env=environment, capture_output=True, check=True)
