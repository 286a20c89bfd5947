"""`formwork setup` and `formwork password`."""

import getpass
import os
import sys

from core.services import accounts
from provisioning.nocode.examples import add_examples_if_due


def setup(org: str, admin: str) -> None:
    user, organization = accounts.set_up(organization=org, email=admin, password=_password())
    token = accounts.create_token(user, "formwork setup")
    print(f"Created the organization {organization.name} and its admin {user.email}.")
    print(f"This API token is shown only once:\n{token}", flush=True)
    add_examples_if_due()


def reset_password(email: str) -> None:
    accounts.reset_password(email, _password())
    print("The password is changed.")


def _password() -> str:
    if given := os.environ.get("FORMWORK_ADMIN_PASSWORD"):
        return given
    if not sys.stdin.isatty():
        sys.exit("Set FORMWORK_ADMIN_PASSWORD, or run this in a terminal to be asked for a password.")
    password = getpass.getpass("Password: ")
    if password != getpass.getpass("Password again: "):
        sys.exit("The two passwords differ.")
    return password
