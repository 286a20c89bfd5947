"""Celery's file broker, with messages that appear whole or not at all."""

import time
import uuid
from functools import cached_property
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import filesystem
from kombu.utils.json import dumps, loads


class Channel(filesystem.Channel):
    @cached_property
    def data_folder_in(self) -> Path:
        folder = Path(self.transport_options["folder"]) / "messages"
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @property
    def control_folder(self) -> Path:
        return self.data_folder_in.parent

    def _put(self, queue: str, payload: Any, **options: Any) -> None:  # type: ignore[override]
        # kombu's own version lets a worker read a message before it is written.
        draft = self.data_folder_in / f"{time.time_ns()}_{uuid.uuid4()}.tmp"
        draft.write_text(dumps(payload))
        draft.rename(draft.with_suffix(f".{queue}.msg"))

    def _get(self, queue: str, timeout: Any = None) -> Any:
        for message in sorted(self.data_folder_in.glob(f"*.{queue}.msg")):
            try:
                text = message.read_text()
                # Whoever removes the file owns the message.
                message.unlink()
                return loads(text)
            except (FileNotFoundError, ValueError):
                continue
        raise Empty


class Transport(filesystem.Transport):
    Channel = Channel
