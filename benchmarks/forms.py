"""What a form of 250 variables costs, against the catalog page and the bare engine check.

Each round times every case once, so a busy machine slows both sides of a ratio alike.
"""

import argparse
import io
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import django

VARIABLES = 250
CATALOG_ITEMS = 12
Cases = dict[str, Callable[[], object]]

_RULES = 'list(object({ port = number, cidr = string, protocol = optional(string, "tcp") }))'
_POOLS = (
    "map(object({ size = optional(number, 2), labels = optional(map(string), {}), "
    "disk = optional(object({ gb = optional(number), keys = optional(list(string)) })) }))"
)
# (how many in 50, type, default, condition, an answer). As in public modules, about three quarters
# are primitive or untyped and a quarter default to null.
_KINDS: list[tuple[int, str, str, str, Any]] = [
    (9, "string", "null", "", "reports"),
    (6, "string", '"standard"', "", "premium"),
    (2, "string", '"small"', 'contains(["small", "medium", "large"], VAR)', "large"),
    (1, "string", '"main"', 'can(regex("^[a-z-]+$", VAR))', "sales-reports"),
    (13, "bool", "false", "", True),
    (3, "number", "null", "", 12),
    (2, "number", "7", "VAR >= 1 && VAR <= 35", 14),
    (2, "any", "null", "", "anything"),
    (5, "list(string)", "[]", "", ["a", "b"]),
    (3, "map(string)", "{}", "", {"team": "sales"}),
    (2, _RULES, "[]", "alltrue([for rule in VAR : rule.port > 0])", [{"port": 443, "cidr": "10.0.0.0/8"}]),
    (2, _POOLS, "{}", "", {"main": {"size": 3}}),
]


def generated_module() -> tuple[str, dict[str, Any]]:
    """The module's text, and answers to its five required variables and to a tenth of the rest."""
    kinds = [kind for count, *kind in _KINDS for _ in range(count)]
    blocks, answers = [], {}
    for number in range(VARIABLES):
        type_, default, condition, answer = kinds[number * 7 % len(kinds)]
        name, is_required = f"setting_{number}", number < 5
        lines = [
            f"type = {type_}",
            f'description = "Sets part {number} of the service. See `{name}` in the guide."',
        ]
        if not is_required:
            lines.append(f"default = {default}")
        if condition:
            rule = f'condition = {condition.replace("VAR", f"var.{name}")}\nerror_message = "Not allowed."'
            lines.append(f"validation {{\n{rule}\n}}")
        blocks.append("\n".join([f'variable "{name}" {{', *lines, "}\n"]))
        if is_required or number % 11 == 0:
            answers[name] = answer
    return "\n".join(blocks), answers


def prepare(folder: Path) -> tuple[Cases, Cases]:
    """The pages to render and the checks to run, in a new installation."""
    from django.core.cache import cache
    from django.core.management import call_command
    from django.test import Client
    from django.urls import reverse

    from core.models import Membership
    from core.roles import Role
    from core.services import accounts, projects
    from engine import tools
    from engine.modules import archives
    from provisioning.nocode import offerings, requests, standing
    from registry.services import publish, read_package

    tools.install(tools.OPENTOFU)
    call_command("migrate", verbosity=0)
    password = os.urandom(16).hex()
    admin, organization = accounts.set_up(organization="acme", email="admin@example.com", password=password)
    requester = accounts.create_account(email="requester@example.com", password=password, name="")
    Membership.objects.create(organization=organization, user=requester)
    project = organization.projects.get()
    projects.grant_role(admin, project, requester, Role.REQUESTER)

    source, answers = generated_module()
    module = folder / "module"
    module.mkdir()
    (module / "variables.tf").write_text(source)
    package = read_package(io.BytesIO(archives.pack(module)), validate=False)
    for number in range(CATALOG_ITEMS):
        version = publish(
            admin, organization, package, name=f"item-{number}", provider="generic", version="1.0.0"
        )
        offering = offerings.offer(admin, version)
    run = requests.order(requester, offering, project, name="held", answers=answers, request_key="benchmark")
    (module / "answers.tfvars.json").write_text(json.dumps(answers))
    (module / "empty.tfrc").touch()
    client = Client(headers={"Host": "localhost"})
    client.force_login(requester)

    def get(route: str, key: str, questions: int = VARIABLES) -> None:
        response = client.get(reverse(route, args=[key]))
        assert response.status_code == 200
        assert response.content.count(b' data-name="setting_') == questions

    def first_render() -> None:
        cache.clear()
        get("order", offering.pk)

    def bare_check() -> None:
        command = [str(tools.path(tools.OPENTOFU)), "plan", "-json", "-input=false", "-lock=false"]
        environment = {"HOME": str(folder), "TF_CLI_CONFIG_FILE": "empty.tfrc", "CHECKPOINT_DISABLE": "1"}
        command.append("-var-file=answers.tfvars.json")
        subprocess.run(command, cwd=module, env=environment, capture_output=True, check=True)

    def check() -> None:
        assert not standing.order_questions(offering, project).judge(answers).faults

    from_the_page = {"op": "check"} | {
        name: text for key, value in answers.items() for name, text in _as_posted(f"var.{key}", value).items()
    }

    def check_from_the_page() -> None:
        address = reverse("order", args=[offering.pk])
        assert client.post(address, from_the_page, headers={"HX-Request": "true"}).json()["faults"] == {}

    pages: Cases = {
        f"catalog page of {CATALOG_ITEMS} items": lambda: get("catalog", organization.name, questions=0),
        "order form, first render (not cached)": first_render,
        "order form, later renders (cached)": lambda: get("order", offering.pk),
        "change form, prefilled (never cached)": lambda: get("change_workspace", run.workspace_id),
    }
    checks: Cases = {
        "bare `tofu plan` of the variable blocks": bare_check,
        "the portal's check": check,
        "the same as a request from the page": check_from_the_page,
    }
    return pages, checks


def _as_posted(path: str, value: Any) -> dict[str, str]:
    """The form fields that spell one of the generated answers."""
    if not isinstance(value, list | dict):
        return {path: value if isinstance(value, str) else json.dumps(value)}
    fields = {f"{path}:layout": "rows"}
    for index, key in enumerate(value):
        row, item = f"{path}.{index}", value[key] if isinstance(value, dict) else key
        fields |= {f"{row}:key": key} if isinstance(value, dict) else {}
        if isinstance(item, dict):
            fields |= {f"{row}:layout": "fields"} | {
                f"{row}.{name}": str(part) for name, part in item.items()
            }
        else:
            fields[row] = item
    return fields


def report(title: str, cases: Cases, target: float, rounds: int) -> None:
    """The first case is the yardstick. One round before the timed ones loads code and templates."""
    seconds: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(rounds + 1):
        for name, case in cases.items():
            started = time.perf_counter()
            case()
            seconds[name].append(time.perf_counter() - started)
    medians = {name: statistics.median(taken[1:]) for name, taken in seconds.items()}
    yardstick = next(iter(medians.values()))
    print(f"\n{title} (target: at most {target:g} times the first line; medians of {rounds} rounds)")
    for name, median in medians.items():
        ratio = median / yardstick
        print(f"  {name:<42}{median * 1000:8.1f} ms{ratio:8.2f}{'  over the target' * (ratio > target)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory(prefix="formwork-benchmark-") as folder:
        for name in ("DATABASE_URL", "CELERY_BROKER_URL", "FORMWORK_DEBUG"):
            os.environ.pop(name, None)
        os.environ.update(
            DJANGO_SETTINGS_MODULE="portal.settings",
            FORMWORK_DATA_DIR=f"{folder}/data",
            FORMWORK_PROVIDER_MIRROR_ONLY="1",
        )
        django.setup()
        pages, checks = prepare(Path(folder))
        report(f"Rendering a form of {VARIABLES} variables", pages, 3, rounds)
        report("Checking answers", checks, 1.5, rounds)


if __name__ == "__main__":
    main()
