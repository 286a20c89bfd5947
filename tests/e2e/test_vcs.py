"""Git, run triggers and shared outputs on the real engine. The tests are in `vcs/`, and share one portal."""

import pytest

pytest.register_assert_rewrite("tests.e2e.vcs")

from tests.e2e.vcs.chains import *
from tests.support.clients import served_portal

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def portal(tmp_path_factory):
    with served_portal(tmp_path_factory.mktemp("portal"), "--workers", "3") as served:
        yield served
