from django.apps import AppConfig


class AllowancesConfig(AppConfig):
    name = "provisioning.allowances"

    def ready(self) -> None:
        # It listens to signals.
        from provisioning.allowances import listening  # noqa: F401
