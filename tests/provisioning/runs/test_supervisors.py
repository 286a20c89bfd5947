"""A slot's supervisor serves phase after phase, and no phase is lost when it goes."""

import os
import signal
import subprocess
import sys

# In a process of its own, since a supervisor closes every file that it inherits.
SCRIPT = """
import os, signal, sys, time, django
django.setup()
from provisioning.runs import supervisors

def carry_out(phase):
    print(phase, os.getpid(), flush=True)
    if phase == "dies":
        os.kill(os.getpid(), {kill})

supervisors.carry_out, supervisors._IDLE_SECONDS, slot = carry_out, 60, supervisors.Slot()
for phase in ("first", "second", "dies"):
    slot.carry_out(phase)
supervisors._IDLE_SECONDS = 0
for phase in ("after", *["hurried"] * 20):
    slot.carry_out(phase)
"""


def test_every_phase_is_carried_out_once_whenever_its_supervisor_ends():
    command = [sys.executable, "-c", SCRIPT.format(kill=int(signal.SIGKILL))]
    environment = os.environ | {"DJANGO_SETTINGS_MODULE": "tests.settings"}
    said = subprocess.run(command, env=environment, capture_output=True, text=True, check=True, timeout=60)
    phases, pids = zip(*map(str.split, said.stdout.splitlines()), strict=True)
    assert phases == ("first", "second", "dies", "after", *["hurried"] * 20)
    assert pids[0] == pids[1] == pids[2] != pids[3]
