"""The folder that holds the database, the keys and runs in progress."""

import os
from pathlib import Path


def data_dir() -> Path:
    shared = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    folder = Path(os.environ.get("FORMWORK_DATA_DIR") or shared / "formwork").absolute()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
