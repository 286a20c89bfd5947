from typing import Any

from django.core.management.commands import flush

from core import audit
from core.models import Organization


class Command(flush.Command):
    """Tests empty the database with this, which the audit log's triggers would refuse."""

    def handle(self, **options: Any) -> None:
        # Django asks its question later, and nothing may go before the answer.
        if not options["interactive"]:
            for organization in Organization.objects.only("title"):
                audit.erase(organization)
        super().handle(**options)
