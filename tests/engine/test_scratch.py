import subprocess
import sys
import tempfile

from engine.scratch import scratch_folder, sweep_scratch_folders
from tests.support.modules import ROOT

DIES_IN_A_CHECK = """
import os
from engine.scratch import scratch_folder
with scratch_folder() as folder:
    (folder / "answers").write_text("secret")
    os._exit(1)
"""


def test_the_folder_of_a_killed_process_is_swept_and_one_in_use_is_not(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    subprocess.run([sys.executable, "-c", DIES_IN_A_CHECK], cwd=ROOT)
    with scratch_folder() as in_use:
        (in_use / "answers").touch()
        assert len(list(tmp_path.iterdir())) == 2
        sweep_scratch_folders()
        assert list(tmp_path.iterdir()) == [in_use]
