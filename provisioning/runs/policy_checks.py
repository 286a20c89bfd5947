"""Policies as a run meets them."""

from typing import Any

from engine.jobs import Watcher
from engine.masking import Masker
from provisioning.runs.models import Run


def evaluate(run: Run, plan: bytes, masker: Masker, watcher: Watcher) -> None:
    """Check the plan's JSON against the policies that apply, and store the outcomes."""


def final_refusals(run: Run) -> list[dict[str, Any]]:
    """Failures that nobody can override, in the shape of `Run.errors`. They end the run."""
    return []


def reasons_to_wait(run: Run) -> list[str]:
    return []
