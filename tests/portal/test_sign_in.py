"""The one-time set-up link, signing in, and the limits on guessing."""

from datetime import timedelta

import pytest
from django.test import Client, RequestFactory
from django.urls import reverse
from django.utils import timezone

from core.models import SignInCounter, User
from core.services import accounts
from portal.proxies import client_network
from tests.support.cast import PASSWORD

EMAIL = "owner@example.com"
SET_UP = {"organization": "Acme", "email": EMAIL, "password": PASSWORD}
IN, WRONG, WAIT = 302, 200, 429


@pytest.fixture
def owner(db, settings):
    settings.SIGN_IN_ATTEMPTS = 2
    return accounts.set_up(**SET_UP)[0]


def sign_in(password, address="192.0.2.1", email=EMAIL, client=None, **data):
    """As a proxy on this machine would pass it on."""
    form = {"username": email, "password": password, **data}
    return (client or Client()).post(reverse("login"), form, headers={"X-Forwarded-For": address})


def exhaust_the_account():
    assert {sign_in("guess", f"198.51.100.{n}").status_code for n in range(6)} == {WRONG}


def test_the_set_up_link_makes_an_admin_signs_her_in_and_then_stops_working(db, client):
    link = reverse("setup", args=[accounts.issue_setup_secret()])
    assert client.get(link).status_code == 200
    assert client.post(link, SET_UP, follow=True).context["user"].is_site_admin
    assert Client().post(link, SET_UP | {"email": "second@example.com"}).status_code == 404
    assert User.objects.get().email == EMAIL


def test_only_the_newest_set_up_link_works(db, client):
    assert client.get(reverse("setup", args=["guess"])).status_code == 404
    earlier, newest = accounts.issue_setup_secret(), accounts.issue_setup_secret()
    assert client.post(reverse("setup", args=[earlier]), SET_UP).status_code == 404
    assert client.post(reverse("setup", args=[newest]), SET_UP).status_code == 302


def test_a_refused_set_up_keeps_what_was_typed_and_the_link(db, client):
    link = reverse("setup", args=[accounts.issue_setup_secret()])
    page = client.post(link, SET_UP | {"password": "password"}).text
    assert "too common" in page
    assert 'value="Acme"' in page
    assert client.post(link, SET_UP).status_code == 302


def test_an_address_may_be_typed_with_capitals_spaces_or_a_full_width_keyboard(owner):
    assert sign_in(PASSWORD, email=" Ｏwner＠Example.com ").status_code == IN


def test_signing_in_goes_on_to_a_page_of_the_portal_and_no_other(owner):
    assert sign_in(PASSWORD, next="/app/acme/people/")["Location"] == "/app/acme/people/"
    assert sign_in(PASSWORD, next="https://elsewhere.example/")["Location"] == "/"


@pytest.mark.parametrize("email", [EMAIL, "nobody@example.com"])
def test_the_answers_do_not_tell_whether_an_account_exists(owner, email):
    answers = [sign_in("guess", email=email) for _ in range(3)]
    assert [answer.status_code for answer in answers] == [WRONG, WRONG, WAIT]
    assert "The email address or the password is wrong." in answers[0].text
    assert "Try again in 15 minutes." in answers[2].text
    assert f'value="{email}"' in answers[2].text


def test_a_guesser_waits_even_with_the_right_password_while_the_owner_gets_in_elsewhere(owner):
    for spelling in [EMAIL, EMAIL.upper()] * 10:
        sign_in("guess", email=spelling)
    assert sign_in(PASSWORD).status_code == WAIT
    assert sign_in(PASSWORD, "192.0.2.2").status_code == IN


def test_trying_during_the_wait_does_not_make_it_longer(owner, time_machine):
    time_machine.move_to(timezone.now())
    sign_in("guess"), sign_in("guess")
    time_machine.shift(timedelta(minutes=14, seconds=30))
    assert "Try again in 1 minute." in sign_in("guess").text
    time_machine.shift(timedelta(minutes=1))
    assert sign_in(PASSWORD).status_code == IN


def test_signing_in_and_empty_forms_use_up_no_attempts(owner):
    assert [sign_in(password).status_code for password in [PASSWORD, ""] * 3] == [IN, WRONG] * 3


def test_one_address_cannot_try_many_accounts(owner):
    answers = [sign_in("guess", email=f"person{n}@example.com").status_code for n in range(21)]
    assert answers == [WRONG] * 20 + [WAIT]


def test_many_addresses_cannot_try_one_account_nor_lock_out_a_browser_that_it_has_used(owner):
    known = Client()
    sign_in(PASSWORD, client=known)
    known.post(reverse("logout"))
    exhaust_the_account()
    assert sign_in(PASSWORD).status_code == WAIT
    assert sign_in(PASSWORD, client=known).status_code == IN
    assert [sign_in("guess", client=known).status_code for _ in range(3)] == [WRONG, WRONG, WAIT]


def test_a_browser_that_is_known_for_one_account_is_not_known_for_another(owner):
    accounts.create_account(email="other@example.com", password=PASSWORD, name="")
    other = Client()
    assert sign_in(PASSWORD, email="other@example.com", client=other).status_code == IN
    exhaust_the_account()
    assert sign_in(PASSWORD, client=other).status_code == WAIT


def test_a_new_password_from_the_operator_ends_the_wait(owner):
    exhaust_the_account()
    accounts.reset_password(EMAIL, "another long password")
    assert sign_in("another long password").status_code == IN


def test_what_was_typed_is_not_stored(owner):
    sign_in("guess", email=PASSWORD)
    assert SignInCounter.objects.count() == 3
    assert "password" not in str(list(SignInCounter.objects.values()))


@pytest.mark.parametrize(
    ("peer", "forwarded", "client"),
    [
        ("192.0.2.1", "203.0.113.9", "192.0.2.1"),
        ("127.0.0.1", "", "127.0.0.1"),
        ("127.0.0.1", "203.0.113.9, 192.0.2.1", "192.0.2.1"),
        ("127.0.0.1", "203.0.113.9, 192.0.2.1,::1", "192.0.2.1"),
        ("::ffff:127.0.0.1", "192.0.2.1:4711", "192.0.2.1"),
        ("::1", "[2001:db8::7]:4711", "2001:db8::/64"),
        ("2001:db8::8", "", "2001:db8::/64"),
        ("127.0.0.1", "203.0.113.9, unknown", "127.0.0.1"),
        ("127.0.0.1", "[", "127.0.0.1"),
    ],
)
def test_a_forwarded_address_is_believed_only_from_a_trusted_proxy(peer, forwarded, client):
    request = RequestFactory().get("/", REMOTE_ADDR=peer, headers={"X-Forwarded-For": forwarded})
    assert client_network(request) == client
