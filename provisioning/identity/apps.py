from django.apps import AppConfig
from django.db.models.signals import post_save


class IdentityConfig(AppConfig):
    name = "provisioning.identity"

    def ready(self) -> None:
        from provisioning.identity.subjects import name_new_project

        post_save.connect(name_new_project, sender="core.Project")
