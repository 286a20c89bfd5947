import fcntl

from django.conf import settings
from django.core.management import call_command


def migrate() -> None:
    """Under a lock, because `setup` may start beside `serve`."""
    with open(settings.DATA_DIR / "migrate.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        call_command("migrate", verbosity=0)
