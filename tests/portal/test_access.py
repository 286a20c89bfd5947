"""Who gets through to each route. A new route needs one line in ROUTES."""

from dataclasses import dataclass
from http.cookies import SimpleCookie

import pytest
from django.db import connection, transaction
from django.test import Client
from django.urls import URLResolver, get_resolver, reverse

from core.models import Project
from core.roles import Role
from core.services import accounts, invitations, projects
from provisioning.nocode import offerings
from provisioning.nocode.models import ProviderConfiguration
from provisioning.runs import services as runs
from provisioning.runs import workers
from provisioning.runs.models import Run
from provisioning.runs.state_changes import upload_state
from provisioning.variables.models import Category
from provisioning.workspaces.models import Workspace
from tests.support.cast import PASSWORD, client_of, work, workspace_of
from tests.support.modules import write

NOBODY = frozenset()
ADMINS = frozenset({"owner"})
PROJECT_ADMINS = ADMINS | {"project_admin"}
# The requester owns the workspaces. Her colleague has the same role and owns none.
MANAGERS = PROJECT_ADMINS | {"requester"}
ORDERERS = MANAGERS | {"colleague"}
DECIDERS = MANAGERS | {"approver"}
WATCHERS = DECIDERS | {"viewer"}
WITH_A_ROLE = WATCHERS | {"colleague"}
MEMBERS = WITH_A_ROLE | {"roleless"}
SITE_ADMINS = ADMINS | {"outsider"}
SIGNED_IN = MEMBERS | {"outsider"}
EVERYONE = SIGNED_IN | {"anonymous"}

SECRET = "s3cret-marker"
VARIABLE = {"category": "env", "key": "REGION", "value": "west"}
PROVIDER = {"name": "Other", "blocks": 'provider "random" {}'}
DELETION = {"name": "reports", "request_key": "key"}


@dataclass
class Route:
    """`target` names the arguments in `targets_in`. With `post`, a POST that gets through must write."""

    who: frozenset
    target: str = ""
    post: dict | None = None
    methods: str = "GET POST"
    shows_secrets: bool = False


def button(who, target="", **post):
    return Route(who, target, post, methods="POST")


ROUTES = {
    "healthz": Route(EVERYONE, methods="GET"),
    "metrics": Route(NOBODY, methods="GET"),
    "state_backend": Route(NOBODY, "run"),
    "api_account": Route(SIGNED_IN, methods="GET"),
    # Accounts
    "home": Route(SIGNED_IN),
    "setup": Route(NOBODY, "setup_link", {"organization": "x", "email": "x@x.test", "password": PASSWORD}),
    "invitation": Route(EVERYONE, "invitation_link", {"password": PASSWORD}),
    "login": Route(EVERYONE),
    "logout": button(SIGNED_IN),
    "password": Route(SIGNED_IN, post={"current_password": PASSWORD, "password": PASSWORD + "!"}),
    "set_language": Route(EVERYONE),
    "new_organization": Route(SITE_ADMINS, post={"organization": "Another"}),
    # Ordering
    "catalog": Route(MEMBERS, "organization"),
    "catalog_item": Route(WITH_A_ROLE, "offering"),
    "order": Route(ORDERERS, "offering"),
    # Workspaces
    "workspaces": Route(MEMBERS, "organization"),
    "workspace": Route(WATCHERS, "workspace"),
    "change_workspace": Route(MANAGERS, "workspace"),
    "upgrade_workspace": Route(MANAGERS, "workspace"),
    "delete_workspace": Route(MANAGERS, "workspace", DELETION),
    "destroy_workspace": Route(PROJECT_ADMINS, "workspace", DELETION),
    "reveal_output": Route(MANAGERS, "workspace", {"name": "password"}, "POST", shows_secrets=True),
    "workspace_runs": Route(WATCHERS, "workspace"),
    "workspace_settings": Route(MANAGERS, "workspace"),
    "lock_workspace": button(PROJECT_ADMINS, "workspace"),
    "unlock_workspace": button(PROJECT_ADMINS, "locked_workspace"),
    # State
    "workspace_states": Route(PROJECT_ADMINS, "workspace"),
    "compare_state": Route(PROJECT_ADMINS, "plain_state", {}),
    "roll_back_state": button(PROJECT_ADMINS, "state"),
    "review_workspace": Route(PROJECT_ADMINS, "held_workspace"),
    "release_workspace": button(PROJECT_ADMINS, "held_workspace"),
    "import_stray": button(PROJECT_ADMINS, "stray", object_id="id"),
    "dismiss_stray": button(PROJECT_ADMINS, "stray"),
    "download_state": Route(PROJECT_ADMINS, "state", shows_secrets=True),
    # Runs
    "run": Route(WATCHERS, "run"),
    "run_log": Route(WATCHERS, "run"),
    "download_log": Route(WATCHERS, "run"),
    "confirm_run": button(DECIDERS, "planned_run"),
    "discard_run": button(DECIDERS, "planned_run"),
    "cancel_run": button(MANAGERS, "planned_run"),
    "force_cancel_run": button(PROJECT_ADMINS, "stopping_run"),
    "retry_run": button(MANAGERS, "canceled_run"),
    "edit_and_retry": Route(MANAGERS, "canceled_run"),
    # Registry and offerings
    "modules": Route(ADMINS, "organization"),
    "publish": Route(ADMINS, "organization"),
    "module": Route(ADMINS, "module"),
    "module_version": Route(ADMINS, "version"),
    "pin": button(ADMINS, "version"),
    "offering_listing": Route(ADMINS, "offering"),
    "offering_questions": Route(ADMINS, "offering"),
    "offering_question": Route(ADMINS, "question"),
    "offering_outputs": Route(ADMINS, "offering"),
    "offering_file": Route(ADMINS, "offering"),
    "export_offering": Route(ADMINS, "offering"),
    "drop_misfits": button(ADMINS, "offering"),
    "provider_configurations": Route(ADMINS, "organization"),
    "new_provider_configuration": Route(ADMINS, "organization", PROVIDER),
    "provider_configuration": Route(ADMINS, "provider_configuration", PROVIDER),
    "delete_provider_configuration": button(ADMINS, "provider_configuration"),
    # Projects and variables
    "projects": Route(PROJECT_ADMINS, "organization"),
    "new_project": Route(ADMINS, "organization", {"name": "Another"}),
    "project": Route(PROJECT_ADMINS, "project"),
    "project_settings": Route(PROJECT_ADMINS, "project", {"name": "Renamed"}),
    "delete_project": button(ADMINS, "empty_project"),
    "revoke_role": button(PROJECT_ADMINS, "grant"),
    "organization_variables": Route(ADMINS, "organization", VARIABLE),
    "project_variables": Route(PROJECT_ADMINS, "project", VARIABLE),
    "workspace_variables": Route(PROJECT_ADMINS, "workspace", VARIABLE),
    "variable": Route(PROJECT_ADMINS, "variable", VARIABLE),
    "delete_variable": button(PROJECT_ADMINS, "variable"),
    # People
    "people": Route(ADMINS, "organization"),
    "invite": Route(ADMINS, "organization", {"email": "another@example.com", "role": "viewer"}),
    "withdraw_invitation": button(ADMINS, "invitation"),
    "set_admin": button(ADMINS, "membership", is_admin="true"),
    "remove_member": button(ADMINS, "membership"),
    "new_team": Route(ADMINS, "organization", {"name": "Another"}),
    "team": Route(ADMINS, "team", {"name": "Renamed"}),
    "delete_team": button(ADMINS, "team"),
    "audit_log": Route(ADMINS, "organization"),
    # System
    "system": Route(ADMINS, "organization"),
    "engines": Route(ADMINS, "organization"),
    "switch_engine": button(ADMINS, "engine"),
}


def targets_in(cast):
    """The arguments of routes: a row, or a list of values."""
    variable = cast.set(cast.project, "TOKEN", SECRET, Category.ENVIRONMENT, sensitive=True)
    module = cast.offer().module
    applied = cast.order({"title": "Reports", "password": SECRET})
    planned = cast.order(name="planned", auto_apply=False)
    canceled, locked = cast.order(name="canceled"), workspace_of(cast.order(name="locked"))
    runs.cancel(cast.requester, canceled)
    runs.lock(cast.owner, locked)
    work()
    stopping, cut_off = cast.order(name="stopping"), cast.order(name="held")
    Run.objects.filter(pk=stopping.pk).update(status="planning")
    runs.cancel(cast.requester, stopping)
    runs.cancel(cast.requester, cut_off)
    Workspace.objects.filter(pk=cut_off.workspace_id).update(held_by_run=cut_off.pk)
    empty_state = b'{"version": 4, "serial": 1, "lineage": "x", "resources": []}'
    cast.offer(version="1.1.0")
    workers.report_worker("worker", slots=1)
    invitation_link = invitations.invite(cast.owner, cast.organization, email="new@example.com")
    empty_project = projects.save_project(cast.owner, Project(organization=cast.organization), name="Empty")
    projects.grant_role(cast.owner, empty_project, cast.project_admin, Role.ADMIN)
    return {
        "": [],
        "setup_link": [accounts.issue_setup_secret()],
        "invitation_link": [invitation_link],
        "organization": [cast.organization.name],
        "version": [module.pk, "1.0.0"],
        "question": [cast.offering.pk, "size"],
        "module": module,
        "offering": cast.offering,
        "workspace": workspace_of(applied),
        "locked_workspace": locked,
        "state": workspace_of(applied).current_state(),
        "plain_state": upload_state(cast.owner, cut_off.workspace, empty_state),
        "held_workspace": cut_off.workspace,
        "stray": cut_off.strays.create(address="terraform_data.first", certainty="created"),
        "stopping_run": stopping,
        "engine": [cast.organization.name, "opentofu=1.9.1"],
        "run": applied,
        "planned_run": planned,
        "canceled_run": canceled,
        "project": cast.project,
        "empty_project": empty_project,
        "grant": cast.viewer.grants.get(),
        "variable": variable,
        "invitation": cast.organization.invitations.get(),
        "membership": cast.viewer.memberships.get(),
        "team": cast.team("Analysts", cast.colleague),
        "provider_configuration": offerings.save_provider_configuration(
            cast.owner,
            ProviderConfiguration(organization=cast.organization),
            name="Random",
            blocks=PROVIDER["blocks"],
        ),
    }


def route_names(patterns, namespace=""):
    for pattern in patterns:
        if isinstance(pattern, URLResolver):
            inner = f"{namespace}{pattern.namespace}:" if pattern.namespace else namespace
            yield from route_names(pattern.url_patterns, inner)
        else:
            yield namespace + (pattern.name or str(pattern.pattern))


def test_every_route_has_exactly_one_entry():
    assert sorted(route_names(get_resolver().url_patterns)) == sorted(ROUTES)


class Visitor:
    """Has a session and an API token. Each visit is rolled back, so all meet the same world."""

    def __init__(self, user):
        self.cookies = {name: cookie.value for name, cookie in client_of(user).cookies.items()}
        self.headers = {"Authorization": f"Bearer {accounts.create_token(user, 'test')}"} if user else {}

    def visit(self, client, method, url, data):
        writes = []

        def noting_writes(execute, sql, *rest):
            if sql.startswith(("INSERT", "UPDATE", "DELETE")):
                writes.append(sql)
            return execute(sql, *rest)

        client.cookies = SimpleCookie(self.cookies)
        with transaction.atomic(), connection.execute_wrapper(noting_writes):
            send = client.post if method == "POST" else client.get
            response = send(url, data if method == "POST" else None, headers=self.headers)
            transaction.set_rollback(True)
        return response, writes


def outcome_of(response):
    asks_to_sign_in = response.get("Location", "").startswith(reverse("login") + "?next=")
    if asks_to_sign_in or response.status_code in (401, 404):
        return "refused"
    return "through" if response.status_code < 400 else f"answered {response.status_code}"


def faults_of(route, person, method, response, writes):
    outcome, is_allowed = outcome_of(response), person in route.who
    if method not in route.methods:
        expected = {"answered 405"} if is_allowed else {"answered 405", "refused"}
    else:
        expected = {"through" if is_allowed else "refused"}
    if outcome not in expected:
        yield outcome
    # Showing a secret is audited, whatever the method.
    may_write = outcome == "through" and (method == "POST" or route.shows_secrets)
    if writes and not may_write:
        yield f"wrote {writes[0][:50]}"
    if may_write and (route.post is not None or route.shows_secrets) and not writes:
        yield "wrote nothing"
    if (SECRET.encode() in response.getvalue()) != (route.shows_secrets and outcome == "through"):
        yield "is wrong about showing the secret"


@pytest.fixture
def blank_not_found_page(settings, tmp_path):
    """Most visits end on this one page, and drawing it would take a third of the test's time."""
    [templates] = settings.TEMPLATES
    write(tmp_path, {"errors/not_found.html": ""})
    settings.TEMPLATES = [templates | {"DIRS": [tmp_path, *templates["DIRS"]]}]


def test_each_route_lets_through_only_those_it_is_for(live, blank_not_found_page):
    targets, client, faults = targets_in(live), Client(), []
    live.roleless, live.anonymous = live.member("roleless"), None
    visitors = {person: Visitor(getattr(live, person)) for person in sorted(EVERYONE)}
    for name, route in ROUTES.items():
        target = targets[route.target]
        url = reverse(name, args=target if isinstance(target, list) else [target.pk])
        for person, visitor in visitors.items():
            for method in ("GET", "POST"):
                visited = visitor.visit(client, method, url, route.post)
                faults += [
                    f"{method} {name} as {person}: {fault}"
                    for fault in faults_of(route, person, method, *visited)
                ]
    assert not faults, "\n".join(faults)
