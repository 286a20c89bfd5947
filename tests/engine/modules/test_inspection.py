import pytest

from engine.errors import ModuleError
from engine.modules.inspection import inspect_module
from tests.support.modules import write


def test_only_a_tofu_file_hides_the_tf_file_of_its_name(tmp_path):
    names = {"a.tf": "hidden", "a.tofu": "first", "b.tofu.tf": "second"}
    write(tmp_path, {file: f'variable "{name}" {{}}' for file, name in names.items()})
    assert list(inspect_module(tmp_path).inputs) == ["first", "second"]


@pytest.mark.parametrize("setting", ["FORMWORK_READ_TIMEOUT_SECONDS", "FORMWORK_CHECK_TIMEOUT_SECONDS"])
def test_a_slow_engine_is_refused_by_the_name_of_the_limit(tmp_path, monkeypatch, setting):
    write(tmp_path, {"main.tf": 'variable "a" {\n  type = object({ size = optional(number, 1) })\n}'})
    monkeypatch.setenv(setting, "0")
    with pytest.raises(ModuleError, match=setting):
        inspect_module(tmp_path)
