"""What lists and pages cost at 10,000 workspaces, 500 modules and 100,000 runs, against a tenth of that.

Each size has a process and a database of its own. A round times each case at one size and then at the other,
so a busy machine slows both sides of a ratio alike.
"""

import multiprocessing
import os
import secrets
import statistics
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import groupby

import django

from benchmarks.setups import OFFLINE, SET_UPS, parser_for, servers_of
from engine import tools

SIZES, TARGET = (1_000, 10_000), 1.5
# A group and a name.
Key = tuple[str, str]
# In the process of an installation.
_cases: dict[Key, Callable[[], object]] = {}


def _prepare(settings: dict[str, str], workspaces: int) -> list[Key]:
    for name in ("DATABASE_URL", "CELERY_BROKER_URL", "FORMWORK_DEBUG"):
        os.environ.pop(name, None)
    os.environ.update(settings, DJANGO_SETTINGS_MODULE="portal.settings")
    django.setup()
    from benchmarks.scale_cases import cases_for
    from benchmarks.scale_seed import seed
    from portal.cli.database import migrate

    migrate()
    _cases.update(cases_for(seed(workspaces)))
    return list(_cases)


def _measure(key: Key) -> tuple[float, int]:
    from benchmarks.scale_cases import measure

    return measure(_cases[key])


@contextmanager
def _installation(set_up: str) -> Iterator[tuple[ProcessPoolExecutor, dict[str, str]]]:
    with (
        tempfile.TemporaryDirectory(prefix="formwork-benchmark-") as folder,
        servers_of(set_up) as servers,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
    ):
        own = {"FORMWORK_DATA_DIR": f"{folder}/data", "FORMWORK_METRICS_TOKEN": secrets.token_hex()}
        yield process, OFFLINE | servers | own


def compare(set_up: str, rounds: int) -> None:
    """One round before the timed ones loads code and templates."""
    with ExitStack() as stack:
        installations = {size: stack.enter_context(_installation(set_up)) for size in SIZES}
        seeding = [process.submit(_prepare, given, size) for size, (process, given) in installations.items()]
        keys, _same = (one.result() for one in seeding)
        taken: dict[Key, dict[int, list[tuple[float, int]]]] = {
            key: {size: [] for size in SIZES} for key in keys
        }
        for number in range(rounds + 1):
            for key in keys:
                for size in SIZES[:: 1 if number % 2 else -1]:
                    taken[key][size].append(installations[size][0].submit(_measure, key).result())

    print(f"\n{SET_UPS[set_up]} (medians of {rounds} rounds; target: {TARGET} times, with equal queries)")
    for group, members in groupby(keys, key=lambda key: key[0]):
        print(f"\n{group}\n{'workspaces:':>38}{SIZES[0]:>11,}{SIZES[1]:>11,}   ratio   queries")
        for key in members:
            _print_line(key, *(samples[1:] for samples in taken[key].values()))


def _print_line(key: Key, *sizes: list[tuple[float, int]]) -> None:
    small, large = (statistics.median(seconds for seconds, _queries in samples) for samples in sizes)
    few, many = (statistics.median_low(queries for _seconds, queries in samples) for samples in sizes)
    is_missed = "no target" not in key[0] and (large / small > TARGET or few != many)
    figures = f"{small * 1000:8.1f} ms{large * 1000:8.1f} ms{large / small:8.2f}{few:5}{many:5}"
    print(f"  {key[1]:<36}{figures}{'  over the target' * is_missed}", flush=True)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    tools.install(tools.OPENTOFU)
    for set_up in arguments.set_ups:
        compare(set_up, arguments.rounds)


if __name__ == "__main__":
    main()
