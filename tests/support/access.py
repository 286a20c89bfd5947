"""The people who visit every route, and what a table of routes says about them."""

from dataclasses import dataclass
from http.cookies import SimpleCookie

from django.db import connection, transaction
from django.urls import reverse

from core.services import accounts
from engine import values
from tests.support.cast import client_of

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


@dataclass
class Route:
    """A page. `target` names the arguments in `targets_in`. With `post`, a POST that gets through writes.

    `post` may be a function of the targets.
    """

    who: frozenset
    target: str = ""
    post: object = None
    methods: str = "GET POST"
    shows_secrets: bool = False
    query: str = ""


def button(who, target="", **post):
    return Route(who, target, post, methods="POST")


@dataclass
class Call:
    """One method of a route for programs. `body` and `query` may be functions of the targets."""

    who: frozenset
    target: str = ""
    body: object = None
    query: object = ""
    shows_secrets: bool = False
    # For a GET that is audited although it shows no secret.
    is_audited: bool = False


class Visitor:
    """Has a session and an API token. Each visit is rolled back, so all meet the same world."""

    def __init__(self, user):
        self.cookies = {name: cookie.value for name, cookie in client_of(user).cookies.items()}
        self.headers = {"Authorization": f"Bearer {accounts.create_token(user, 'test')}"} if user else {}

    def open_page(self, client, method, url, data):
        client.cookies = SimpleCookie(self.cookies)
        send = client.post if method == "POST" else client.get
        return _rolled_back(lambda: send(url, data if method == "POST" else None, headers=self.headers))

    def call(self, client, method, url, body):
        client.cookies = SimpleCookie()
        content = body if isinstance(body, bytes) else "" if body is None else values.dumps(body)
        return _rolled_back(lambda: client.generic(method, url, content, headers=self.headers))


def _rolled_back(send):
    writes = []

    def noting_writes(execute, sql, *rest):
        # Noting that a token was used changes nothing that a route is about.
        if sql.startswith(("INSERT", "UPDATE", "DELETE")) and 'SET "last_used_at"' not in sql:
            writes.append(sql)
        return execute(sql, *rest)

    with transaction.atomic(), connection.execute_wrapper(noting_writes):
        response = send()
        transaction.set_rollback(True)
    return response, writes


def outcome_of(response):
    asks_to_sign_in = response.get("Location", "").startswith(reverse("login") + "?next=")
    if asks_to_sign_in or response.status_code in (401, 404):
        return "refused"
    return "through" if response.status_code < 400 else f"answered {response.status_code}"
