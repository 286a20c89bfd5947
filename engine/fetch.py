"""`python -m engine.fetch NAME`: install one conda-forge package. rattler verifies its checksum."""

import asyncio
import fcntl
import os
import shutil
import sys
import tempfile
from pathlib import Path

import rattler

from engine import tools
from engine.limits import MEGABYTE

# Each engine looks for providers under the name of its own registry.
MIRROR_HOSTS = ("registry.opentofu.org", "registry.terraform.io")


def fetch(name: str) -> None:
    prefix = tools.prefix(name)
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if tools.is_installed(name):
            return
        shutil.rmtree(prefix, ignore_errors=True)
        with tempfile.TemporaryDirectory(dir=prefix.parent) as scratch:
            asyncio.run(_download(name, prefix, Path(scratch)))
            _add_to_mirror(prefix, Path(scratch))
        tools.finished_marker(name).touch()
    _say(f"Installed {name}.")


async def _download(package: str, prefix: Path, scratch: Path) -> None:
    name, wanted = tools.name_and_version(package)
    _say(f"Looking up {name}…")
    records = await rattler.solve(
        [os.environ.get("FORMWORK_TOOLS_CHANNEL", "conda-forge")],
        [f"{name} =={wanted}" if wanted else name],
        gateway=rattler.Gateway(cache_dir=tools.tools_dir() / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    version = next(record.version for record in records if record.name.normalized == name)
    _say(f"Fetching {name} {version} ({sum(record.size or 0 for record in records) / MEGABYTE:.0f} MB)…")
    await rattler.install(records, prefix, cache_dir=scratch / "cache", show_progress=sys.stderr.isatty())


def _add_to_mirror(prefix: Path, scratch: Path) -> None:
    for release in prefix.glob("plugins/*/*/*/*"):
        publisher, kind, version = release.parts[-3:]
        for host in MIRROR_HOSTS:
            target = tools.mirror_dir() / host / tools.PUBLISHERS.get(kind, publisher) / kind / version
            if not target.exists():
                # Renamed into place, so that a run never sees half a provider.
                staged = shutil.copytree(release, scratch / host, copy_function=os.link)
                target.parent.mkdir(parents=True, exist_ok=True)
                Path(staged).rename(target)


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


if __name__ == "__main__":
    try:
        fetch(sys.argv[1])
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:  # rattler's errors share no narrower base class
        sys.exit(f"Could not fetch {sys.argv[1]}: {error}")
