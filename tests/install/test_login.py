"""Logging in to a host by OAuth, and out again."""

import base64
import hashlib
import http.client
import json
import threading
from contextlib import closing
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

from berm.diagnostics import BermError
from berm.install.credentials import Credentials
from berm.install.login import login, logout


class Browser:
    """Comes back from the host's page with `answer`, after a stray request that must be ignored."""

    def __init__(self, **answer):
        self.answer = answer

    def __call__(self, url):
        self.asked = dict(parse_qsl(urlsplit(url).query))
        threading.Thread(target=self._come_back, daemon=True).start()

    def _come_back(self):
        for query in ({"state": "forged", "code": "forged"}, self.answer | {"state": self.asked["state"]}):
            address = urlsplit(self.asked["redirect_uri"])
            with closing(http.client.HTTPConnection(address.netloc)) as connection:
                connection.request("GET", f"{address.path}?{urlencode(query)}")
                connection.getresponse().read()


@pytest.fixture
def host(site):
    site.services["login.v1"] = {"client": "cli", "authz": "/authorize", "token": "/token"}
    site.routes["/token"] = {"access_token": "granted"}
    return site.host


def test_login_and_logout(project, site, host):
    path = project.home / ".terraform.d/credentials.tfrc.json"
    path.parent.mkdir()
    others = {"credentials": {"other.com": {"token": "kept", "organization": "too"}}}
    path.write_text(json.dumps(others))
    browser = Browser(code="once")
    assert login(host, project.config, open_browser=browser) == str(path)
    form = dict(parse_qsl(site.requests[-1].body.decode()))
    challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
    assert (form["code"], challenge.decode()) == ("once", browser.asked["code_challenge"])
    assert path.stat().st_mode & 0o777 == 0o600
    assert Credentials(project.config).token(host) == "granted"
    assert [logout(host, project.config) for _ in range(2)] == [True, False]
    assert json.loads(path.read_text()) == others


def test_refusal_stores_nothing(project, host):
    with pytest.raises(BermError, match="access_denied"):
        login(host, project.config, open_browser=Browser(error="access_denied"))
    assert project.config.tokens == {}


def test_a_token_that_the_user_configured_is_left_alone(project, host):
    project.configure(f'credentials "{host}" {{ token = "mine" }}')
    for command in (login, logout):
        with pytest.raises(BermError, match="manually configured"):
            command(host, project.config)


def test_a_host_without_oauth_takes_a_pasted_token(project, site):
    site.services["tfe.v2"] = "/api/v2/"
    login(site.host, project.config, ask_token=lambda _: " pasted\n", open_browser=lambda _: None)
    assert Credentials(project.config).token(site.host) == "pasted"
