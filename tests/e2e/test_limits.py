"""The default limits, overstepped in a portal whose every process has a cap on its memory."""

import io
import json

import pytest

from engine.limits import MEGABYTE, Limit
from tests.support.sites import OneMachine, running

pytestmark = pytest.mark.slow
MODULE = """
variable "label" { type = string }
variable "anything" { default = null }
variable "cost" {
  type    = number
  default = 4
  validation {
    condition     = alltrue([for a in range(var.cost) : alltrue([for b in range(var.cost) :
      alltrue([for c in range(var.cost) : a + b + c >= 0])])])
    error_message = "Never."
  }
}
variable "width" {
  type    = number
  default = 1
}
resource "terraform_data" "only" {}
"""
WARNING = """
check "talkative_NUMBER" {
  assert {
    condition     = var.width == 1
    error_message = format("NUMBER%${var.width}s", ".")
  }
}
"""


@pytest.fixture(scope="module")
def admin(tmp_path_factory):
    with running(OneMachine(tmp_path_factory.mktemp("site"), memory_megabytes=1024)) as site:
        site.admin.offer(MODULE + "".join(WARNING.replace("NUMBER", str(number)) for number in range(55)))
        yield site.admin


@pytest.mark.parametrize(
    ("answers", "limit"),
    [
        ({"anything": "x" * (Limit.VALUE_BYTES.get() + 1)}, Limit.VALUE_BYTES),
        ({"anything": "[" * 40 + "1" + "]" * 40, "anything:json": "on"}, Limit.NESTING),
        ({"cost": "1000"}, Limit.CHECK_SECONDS),
    ],
    ids=["value", "nesting", "check"],
)
def test_answers_past_a_limit_are_refused_by_its_name(admin, answers, limit):
    with pytest.raises(AssertionError, match=str(limit)):
        admin.review("refused", **answers)


def test_an_archive_past_the_limit_is_refused_by_its_name(admin):
    archive = io.BytesIO(bytes(Limit.ARCHIVE_BYTES.get() + 1))
    page = admin.post(
        "/app/acme/registry/publish/", {"name": "big", "version": "1.0.0"}, {"archive": archive}
    )
    assert str(Limit.ARCHIVE_BYTES) in page.main.text


def test_a_log_past_the_limit_is_cut_and_the_run_goes_on(admin):
    run = admin.order("talkative", width=str(MEGABYTE))
    admin.await_status(run, "applied")
    log = admin.http.get(f"{admin.url}{run}log.txt", timeout=60).text
    assert f"The log ends here ({Limit.LOG_BYTES}). The run goes on.\n" in log


def test_a_large_state_is_taken_and_one_past_the_limit_is_refused_by_its_name(admin):
    run = admin.order("stateful")
    admin.await_status(run, "applied")
    state, states = admin.state(run), f"{admin.workspace(run)}states/"
    for megabytes, reply in ((50, "is now the current state"), (201, str(Limit.STATE_BYTES))):
        state["resources"][0]["instances"][0]["attributes"]["id"] = "x" * megabytes * MEGABYTE
        assert reply in admin.post(states, files={"file": json.dumps(state).encode()}).main.text
