import json

import pytest

from engine.modules.workspace_name import spelled_out


@pytest.mark.parametrize(
    "template",
    [
        "a = NAME",
        'a = "x-${NAME}" # terraform.workspace',
        'a = { (NAME) = ["terraform.workspace", "$${terraform.workspace}", NAME] }',
        'a = <<EOT\r\nterraform.workspace\r\n%{ if NAME == "a" }${upper(NAME)}%{ endif }\r\nEOT',
        "a = [local.terraform.workspace, terraform.workspaces, /* terraform.workspace */ NAME]",
    ],
)
def test_only_references_are_spelled_out(template):
    text = f"locals {{\n{template}\n}}"
    given, wanted = text.replace("NAME", "terraform.workspace"), text.replace("NAME", '"prod"')
    assert spelled_out(given, "main.tf", "prod") == wanted


def test_references_in_json_are_spelled_out_too():
    given = json.dumps({"locals": {"a": ["${tofu.workspace}", "terraform.workspace", 1]}})
    found = json.loads(spelled_out(given, "main.tf.json", "prod"))
    assert found == {"locals": {"a": ['${"prod"}', "terraform.workspace", 1]}}


def test_a_broken_file_is_left_for_the_engine():
    assert spelled_out('a = "${terraform.workspace', "main.tf", "prod") == 'a = "${terraform.workspace'
