from django.apps import AppConfig


class VcsConfig(AppConfig):
    name = "provisioning.vcs"

    def ready(self) -> None:
        # It listens to signals.
        from provisioning.vcs import checks  # noqa: F401
