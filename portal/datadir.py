"""The folder that holds the database, the keys and runs in progress."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


def data_dir() -> Path:
    shared = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    folder = Path(os.environ.get("FORMWORK_DATA_DIR") or shared / "formwork").absolute()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def stored_key(path: Path, generate: Callable[[], str]) -> str:
    """Read a key, making it first if need be. Of two processes that start together, one wins."""
    if not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
            draft.write(generate())
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, path)
    return path.read_text().strip()
