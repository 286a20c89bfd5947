from django.apps import AppConfig


class HealthConfig(AppConfig):
    name = "provisioning.health"

    def ready(self) -> None:
        # It listens to signals.
        from provisioning.health import results  # noqa: F401
