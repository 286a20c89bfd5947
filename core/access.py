"""Asking a model's `permitted(actor, action)` queryset about one row."""

from typing import Any, TypeVar

from django.db import models

from core.errors import NotPermitted
from core.models import User
from core.roles import Action

Row = TypeVar("Row", bound=models.Model)


def can(actor: User, action: Action, row: models.Model) -> bool:
    return _permitted(row._meta.model, actor, action).filter(pk=row.pk).exists()


def require(actor: User, action: Action, row: models.Model) -> None:
    if not can(actor, action, row):
        raise NotPermitted


def require_person(actor: User) -> None:
    """For what would let a team's or an organization's token outgrow its rights."""
    if actor.is_service_account:
        raise NotPermitted


def find(model: type[Row], actor: User, action: Action, **lookup: Any) -> Row:
    row = _permitted(model, actor, action).filter(**lookup).first()
    if row is None:
        raise NotPermitted
    return row


def _permitted(model: type[Row], actor: User, action: Action) -> models.QuerySet[Row]:
    return model._default_manager.permitted(actor, action)  # type: ignore[attr-defined]
