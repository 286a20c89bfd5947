"""Organizations, their members and their teams."""

import itertools
import re
from collections.abc import Iterable

from django.db import transaction
from django.db.models import QuerySet
from django.utils.text import slugify
from django.utils.translation import gettext as _

from core import audit
from core.access import require
from core.errors import NotPermitted, Refused
from core.identifiers import clean_title
from core.models import Grant, Membership, Organization, Project, Team, User
from core.roles import Action


@transaction.atomic
def create_organization(actor: User, title: str) -> Organization:
    if not actor.is_site_admin:
        raise NotPermitted
    title = clean_title(title, field="organization", length=150)
    if Organization.objects.filter(title__iexact=title).exists():
        raise Refused(_("An organization with this name exists already."), field="organization")
    organization = Organization.objects.create(name=_free_name(title), title=title)
    Membership.objects.create(organization=organization, user=actor, is_admin=True)
    Project.objects.create(organization=organization, name="Default Project")
    audit.record(actor, organization, "organization.create", organization)
    return organization


def _free_name(title: str) -> str:
    """Different titles can share their few Latin letters, or have none."""
    stem = (title if re.fullmatch(r"[^\W_][\w-]*", title, re.ASCII) else slugify(title) or "org")[:40]
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(name for name in names if not Organization.objects.filter(name__iexact=name).exists())


def members_of(organization: Organization) -> QuerySet[User]:
    return User.objects.filter(memberships__organization=organization).order_by("name", "email")


def require_own(organization: Organization, *, user: User | None = None, team: Team | None = None) -> None:
    """Refuse a person or team from another organization."""
    if user and not members_of(organization).filter(pk=user.pk).exists():
        raise NotPermitted
    if team and team.organization_id != organization.pk:
        raise NotPermitted


@transaction.atomic
def set_admin(actor: User, membership: Membership, *, is_admin: bool) -> None:
    require(actor, Action.ADMINISTER, membership)
    if not is_admin:
        _step_down(membership)
    membership.is_admin = is_admin
    membership.save(update_fields=["is_admin"])
    detail = {"email": membership.user.email, "is_admin": is_admin}
    audit.record(actor, membership.organization, "member.set_admin", membership.user, **detail)


@transaction.atomic
def remove_member(actor: User, membership: Membership) -> None:
    """Her workspaces stay, and project admins can give them a new owner."""
    require(actor, Action.ADMINISTER, membership)
    _step_down(membership)
    organization, user = membership.organization, membership.user
    Grant.objects.filter(project__organization=organization, user=user).delete()
    user.teams.remove(*organization.teams.all())
    membership.delete()
    audit.record(actor, organization, "member.remove", user, email=user.email)


def _step_down(membership: Membership) -> None:
    """Another admin must remain, and the links that this one made stop working."""
    admins = membership.organization.memberships.filter(is_admin=True).select_for_update()
    if all(admin == membership for admin in admins):
        raise Refused(_("An organization needs an admin. Make someone else an admin first."))
    membership.organization.invitations.filter(invited_by=membership.user).delete()


@transaction.atomic
def save_team(actor: User, team: Team, *, name: str, members: Iterable[User]) -> Team:
    """Create or change a team."""
    organization, members = team.organization, list(members)
    require(actor, Action.ADMINISTER, organization)
    for member in members:
        require_own(organization, user=member)
    name = clean_title(name)
    if organization.teams.filter(name__iexact=name).exclude(pk=team.pk).exists():
        raise Refused(_("A team with this name exists already."), field="name")
    team.name = name
    team.save()
    team.members.set(members)
    audit.record(actor, organization, "team.save", team, members=[member.email for member in members])
    return team


@transaction.atomic
def delete_team(actor: User, team: Team) -> None:
    require(actor, Action.ADMINISTER, team)
    audit.record(actor, team.organization, "team.delete", team)
    team.delete()
