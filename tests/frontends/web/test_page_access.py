"""Other ways to the page: over the LAN, behind a proxy, and in Firefox."""

import subprocess
import sys

import pytest
from playwright.sync_api import expect

from chi.client import web_access
from chi.frontends.web.network import own_addresses
from tests.support.firefox import ENTER, FIREFOX, firefox
from tests.support.model_server import call
from tests.support.page import answers, needs_chromium, send
from tests.support.proxy import reverse_proxy
from tests.support.web import PHONE, chromium

LAN = "192.168.77.1"


def ran_in_own_network(request):
    """Run this test again where there is only loopback and `LAN`. False once it is there."""
    if {address for _, address in own_addresses()} == {"127.0.0.1", LAN}:
        return False
    set_up = f'ip link set lo up && ip address add {LAN}/32 dev lo && exec "$@"'
    inside = ["sh", "-c", 'exec unshare -rn "$@"', "-", "sh", "-c", set_up, "-"]
    if subprocess.run([*inside, "true"], capture_output=True).returncode:
        pytest.skip("no network namespace can be made here")
    again = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", request.node.nodeid]
    result = subprocess.run([*inside, *again], cwd=request.config.rootpath, capture_output=True)
    assert b"1 passed" in result.stdout, result.stdout.decode()
    return True


@needs_chromium
def test_the_lan_link_signs_a_phone_in_with_a_cookie(request, chi, server):
    if ran_in_own_network(request):
        return
    server.script = ["Hello, phone."]
    printed = chi.start("web", "--port", 0, "--web-host", LAN).stdout
    link = next(line for line in printed if b"on the LAN" in line).split()[-1].decode()
    with chromium() as browser:
        phone = browser.new_context(viewport=PHONE)
        page = phone.new_page()
        page.goto(link.partition("?")[0])
        expect(page.get_by_text("Sign in to chi")).to_be_visible()
        page.goto(link)
        send(page, "Hi")
        expect(answers(page)).to_have_text("Hello, phone.")
        [cookie] = phone.cookies()
        assert (cookie["name"], cookie["httpOnly"]) == ("chi_token", True)
        assert cookie["value"] not in page.url

        page.evaluate("localStorage.clear()")
        page.reload()
        expect(answers(page)).to_have_text("Hello, phone.")
        web_access.token(renew=True)
        page.reload()
        expect(page.get_by_text("Sign in to chi")).to_be_visible()


@pytest.mark.skipif(not FIREFOX, reason="Firefox is not installed")
def test_firefox_sends_approves_and_draws(request, chi, server, serve, tmp_path):
    # There, Firefox's own background requests reach nothing.
    if ran_in_own_network(request):
        return
    server.script = [call("write", path="a.txt", content="hello\n"), "- See **a.txt:1**\n- Done"]
    with firefox(tmp_path / "profile") as tab:
        tab.open(serve().link(f"/s/{chi.new(approve='ask')}"))
        assert "Nothing has been said" in tab.text(".tail .empty")
        tab.type(f"Write it{ENTER}")
        assert tab.text(".question ins") == "+hello"
        tab.click(".question .option:first-child:enabled")
        tab.click("li strong .citation")
        assert tab.text("dialog mark") == "hello"
        assert "1 file changed" in tab.text(".work-record")
        assert tab.errors == []


@needs_chromium
def test_behind_a_proxy_that_strips_its_path(server, serve, visit):
    server.script = ["Through the proxy."]
    with reverse_proxy() as proxy:
        proxy.upstream_port = serve(public_url=proxy.url).options.port
        page = visit(url=web_access.link(proxy.url))
        send(page, "Hi")
        expect(answers(page)).to_have_text("Through the proxy.")
        assert page.url.startswith(f"{proxy.url}#/s/")
        page.close()
