"""Accounts, tokens, organizations, projects and teams."""

from tests.support.access import SIGNED_IN, Call

ROUTES = {
    "GET api_account": Call(SIGNED_IN),
}


def targets_in(cast):
    return {}
