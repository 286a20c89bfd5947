"""An empty SQLite database that is migrated once and then copied, since migrating takes seconds."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

_ROOT = Path(__file__).parents[2]
_CACHE = _ROOT / ".pytest_cache" / "migrated"
_PACKAGES = ("core", "registry", "provisioning", "portal")
_KEPT = 3


def copy_migrated_database(target):
    _CACHE.mkdir(parents=True, exist_ok=True)
    with open(_CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        cached = _CACHE / f"{_fingerprint()}.sqlite3"
        if not cached.exists():
            _migrate(cached)
            for old in sorted(_CACHE.glob("*.sqlite3"), key=os.path.getmtime)[:-_KEPT]:
                old.unlink()
        shutil.copyfile(cached, target)


def spare_migrating(folder):
    """Give the portal that will start in this folder its tables, unless it has some."""
    database = folder / "data" / "formwork.sqlite3"
    if not database.exists():
        database.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        copy_migrated_database(database)


def _fingerprint():
    own = sorted(path for package in _PACKAGES for path in (_ROOT / package).rglob("migrations/*.py"))
    # These two decide which migrations of libraries there are.
    paths = [*own, _ROOT / "requirements.txt", _ROOT / "portal" / "settings.py"]
    return hashlib.sha256(b"".join(bytes(path) + path.read_bytes() for path in paths)).hexdigest()


def _migrate(target):
    with tempfile.TemporaryDirectory(dir=_CACHE) as data:
        command = [sys.executable, _ROOT / "manage.py", "migrate", "--skip-checks", "--verbosity=0"]
        subprocess.run(command, env={"FORMWORK_DATA_DIR": data}, check=True)
        assert not Path(data, "encryption.key").exists(), "A migration tied the empty database to a key."
        Path(data, "formwork.sqlite3").rename(target)
