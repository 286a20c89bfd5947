"""The processes of a running `formwork serve`, and what they use, as Linux reports it."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.engines import children_of, parent_of
from tests.support.portal import Portal

_LISTENING = "0A"
_SAMPLE_SECONDS = 0.1


@dataclass(frozen=True)
class Usage:
    own_seconds: float
    # Of the children that it has waited for.
    childrens_seconds: float
    peak_megabytes: float


def usage_of(pid: int) -> Usage:
    ticks = [int(field) for field in Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]]
    # A process that has ended reports its times, but no memory.
    peak = sum(map(int, re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())))
    per_second = os.sysconf("SC_CLK_TCK")
    return Usage(sum(ticks[:2]) / per_second, sum(ticks[2:]) / per_second, peak * 1024 / 10**6)


def family_of(pid: int) -> list[int]:
    with suppress(FileNotFoundError):
        return [pid, *(member for child in children_of(pid) for member in family_of(child))]
    return []


def web_processes(portal: Portal) -> list[int]:
    """Those that answer requests: they hold the listening socket, and so does their parent."""
    port = f":{urlsplit(portal.url).port:04X}"
    sockets = map(str.split, Path("/proc/net/tcp").read_text().splitlines())
    inode = next(row[9] for row in sockets if row[1].endswith(port) and row[3] == _LISTENING)
    holders = [pid for pid in family_of(portal.process.pid) if f"socket:[{inode}]" in _open_files(pid)]
    return [pid for pid in holders if parent_of(pid) in holders]


@contextmanager
def noting_supervisors(portal: Portal, noted: dict[int, Usage]) -> Iterator[None]:
    """By sampling, because a supervisor that has used much memory retires."""
    done = threading.Event()

    def note() -> None:
        for pid in {*noted, *_supervisors(portal)}:
            with suppress(OSError):
                if (usage := usage_of(pid)).peak_megabytes or pid in noted:
                    noted[pid] = replace(
                        usage, peak_megabytes=usage.peak_megabytes or noted[pid].peak_megabytes
                    )

    def keep_noting() -> None:
        while not done.wait(_SAMPLE_SECONDS):
            note()

    thread = threading.Thread(target=keep_noting)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        note()


def _supervisors(portal: Portal) -> list[int]:
    """They are Python, and lead a session although `serve` did not start them."""
    serve, found = portal.process.pid, []
    for pid in family_of(serve)[1:]:
        with suppress(OSError):
            is_python = os.readlink(f"/proc/{pid}/exe") == os.readlink(f"/proc/{serve}/exe")
            if is_python and os.getsid(pid) == pid and parent_of(pid) != serve:
                found.append(pid)
    return found


def _open_files(pid: int) -> list[str]:
    names = []
    with suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                names.append(os.readlink(link))
    return names
