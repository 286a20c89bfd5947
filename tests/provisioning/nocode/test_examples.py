"""The shipped examples."""

from core.services import accounts
from provisioning.nocode import offerings
from provisioning.nocode.examples import add_examples_if_due, want_examples
from provisioning.nocode.models import Offering
from registry.models import Module, ModuleVersion
from tests.support.cast import PASSWORD


def published():
    return sorted(map(str, ModuleVersion.objects.all()))


def test_the_first_organization_gets_the_examples_once_and_their_settings_fit(db):
    want_examples(True)
    add_examples_if_due()
    assert published() == []
    admin, _ = accounts.set_up(organization="acme", email="admin@example.com", password=PASSWORD)
    add_examples_if_due()
    examples = [
        "acme/postgresql-database/postgresql 1.0.0",
        "acme/rds-database/aws 1.0.0",
        "acme/tls-certificate/tls 1.0.0",
        "acme/tls-certificate/tls 1.1.0",
    ]
    assert published() == examples
    offering = Offering.objects.get(enabled=True)
    assert (offering.title, offering.version.version) == ("Internal TLS certificate", "1.0.0")

    for version in ModuleVersion.objects.order_by("version"):
        assert offerings.offer(admin, version, enabled=False).misfits == []
    want_examples(True)
    add_examples_if_due()
    assert published() == examples
    assert not Offering.objects.filter(enabled=True).exists()


def test_nothing_is_added_when_the_operator_wants_no_examples(cast):
    want_examples(False)
    add_examples_if_due()
    assert published() == []


def test_a_module_of_the_same_name_and_later_organizations_are_left_alone(cast):
    own = cast.publish(name="tls-certificate")
    want_examples(True)
    add_examples_if_due()
    assert ModuleVersion.objects.get(module__name="tls-certificate") == own
    assert [module.organization for module in Module.objects.all()] == [cast.organization] * 3
    assert not Offering.objects.exists()
