"""The portal's settings, in a throwaway data folder and with nothing that can leave this machine."""

import atexit
import os
import shutil
import tempfile

_data = tempfile.mkdtemp(prefix="formwork-test-")
atexit.register(shutil.rmtree, _data, ignore_errors=True)
os.environ.update(
    FORMWORK_DATA_DIR=_data,
    FORMWORK_PROVIDER_MIRROR_ONLY="1",
    CHECKPOINT_DISABLE="1",
    AWS_EC2_METADATA_DISABLED="true",
    # Playwright keeps an event loop in the thread that Django's tests also use.
    DJANGO_ALLOW_ASYNC_UNSAFE="1",
)
# The suite makes its own database on this server. Portals that tests start must not inherit the address.
_server = os.environ.pop("DATABASE_URL", "") or os.environ.get("FORMWORK_TEST_DATABASE_URL", "")
os.environ["FORMWORK_TEST_DATABASE_URL"] = _server

from portal import connections  # noqa: E402
from portal.settings import *  # noqa: E402, F403
from portal.settings import DATA_DIR, DATABASES  # noqa: E402

if _server:
    DATABASES["default"] = connections.database(_server, DATA_DIR)
else:
    # A file, because the engine reaches the state backend through another thread.
    DATABASES["default"]["TEST"] = {"NAME": f"{_data}/test.sqlite3"}
    DATABASES["default"]["OPTIONS"]["init_command"] = "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF"
ISSUER_URL = "https://formwork.example.com"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
