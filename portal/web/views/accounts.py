"""Getting in: first set-up, invitations, signing in, passwords."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from core.errors import NotPermitted, Refused
from core.models import Organization, User
from core.roles import Action
from core.services import accounts, invitations, organizations, sign_in
from portal.proxies import client_network
from portal.web.forms import Form, password_field, posted
from portal.web.pages import Request, page
from provisioning.nocode.examples import add_examples_if_due

_BROWSER_COOKIE = "known_browser"


class SignInForm(AuthenticationForm):
    use_required_attribute = False
    error_messages = {
        **AuthenticationForm.error_messages,
        "invalid_login": gettext_lazy("The email address or the password is wrong."),
    }

    is_throttled = False

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, label_suffix="", **options)
        self.fields["username"].label = _("Email address")

    def clean(self) -> dict[str, Any]:
        if self.errors:
            return self.cleaned_data
        assert self.request
        email, browser = self.cleaned_data["username"], self.request.COOKIES.get(_BROWSER_COOKIE, "")
        try:
            with sign_in.attempt(email, client_network(self.request), browser):
                return super().clean()
        except Refused as refusal:
            self.is_throttled = True
            raise forms.ValidationError(str(refusal)) from None


class SignIn(LoginView):
    template_name = "accounts/sign_in.html"
    form_class = SignInForm

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        return super().get_context_data(needs_setup=accounts.needs_setup(), **context)

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        return _marking_browser(super().form_valid(form), self.request)

    def form_invalid(self, form: Any) -> HttpResponse:
        return self.render_to_response(
            self.get_context_data(form=form), status=429 if form.is_throttled else 200
        )


def _marking_browser(response: HttpResponse, request: HttpRequest) -> HttpResponse:
    response.set_cookie(
        _BROWSER_COOKIE,
        sign_in.browser_mark(request.user.get_username()),
        max_age=sign_in.BROWSER_MEMORY,
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Lax",
    )
    return response


class OrganizationForm(Form):
    organization = forms.CharField(label=gettext_lazy("Organization name"), max_length=150)


class NewAccountForm(Form):
    name = forms.CharField(label=gettext_lazy("Your name"), max_length=150, required=False)
    password = password_field(gettext_lazy("Password"), new=True)
    password.help_text = gettext_lazy("At least 8 characters.")


class SetupForm(OrganizationForm, NewAccountForm):
    email = forms.CharField(label=gettext_lazy("Email address"), max_length=254, widget=forms.EmailInput)
    field_order = ["organization", "name", "email", "password"]


class PasswordForm(Form):
    current_password = password_field(gettext_lazy("Current password"), new=False)
    password = password_field(gettext_lazy("New password"), new=True)


def home(request: Request) -> HttpResponse:
    organization = Organization.objects.permitted(request.user, Action.VIEW).first()
    return (
        redirect("catalog", organization.name)
        if organization
        else page(request, "accounts/nowhere.html", None)
    )


@login_not_required
def setup(request: HttpRequest, secret: str) -> HttpResponse:
    if not accounts.is_setup_secret(secret):
        return render(request, "accounts/used_link.html", status=404)
    form = SetupForm(posted(request))
    if form.is_valid():
        with form.showing_refusals():
            admin, organization = accounts.set_up(**form.cleaned_data)
            auth.login(request, admin)
            add_examples_if_due()
            return _marking_browser(redirect("catalog", organization.name), request)
    return page(request, "accounts/setup.html", None, form=form)


@login_not_required
def invitation(request: HttpRequest, secret: str) -> HttpResponse:
    invited = invitations.open_invitation(secret)
    if invited is None:
        return render(request, "accounts/used_link.html", status=404)
    account = User.objects.filter(email=invited.email).first()
    form = None if account else NewAccountForm(posted(request))
    if account and request.user == account and request.method == "POST":
        invitations.accept(account, secret)
        return redirect("catalog", invited.organization.name)
    if form and form.is_valid():
        with form.showing_refusals():
            auth.login(request, invitations.accept_as_newcomer(secret, **form.cleaned_data))
            return _marking_browser(redirect("catalog", invited.organization.name), request)
    return page(request, "accounts/invitation.html", None, invitation=invited, account=account, form=form)


def password(request: Request) -> HttpResponse:
    form = PasswordForm(posted(request))
    if form.is_valid():
        with form.showing_refusals():
            accounts.change_password(request.user, **form.cleaned_data)
            auth.update_session_auth_hash(request, request.user)
            messages.success(request, _("Your password is changed."))
            return _marking_browser(redirect("home"), request)
    return page(request, "forms/page.html", None, form=form, title=_("Change password"))


def new_organization(request: Request) -> HttpResponse:
    if not request.user.is_site_admin:
        raise NotPermitted
    form = OrganizationForm(posted(request))
    if form.is_valid():
        with form.showing_refusals():
            created = organizations.create_organization(request.user, form.cleaned_data["organization"])
            return redirect("catalog", created.name)
    return page(request, "forms/page.html", None, form=form, title=_("New organization"), button=_("Create"))
