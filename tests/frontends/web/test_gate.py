import re
import stat

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from chi.client import web_access
from chi.core import paths
from chi.frontends.web.routes.table import ROUTES
from chi.guardrails.core_checks import protect_chi
from tests.support.judge import Judge

NOBODY = {"authorization": ""}


def socket_to(web, *protocols, **options):
    address = web.url.replace("http", "ws") + "api/socket"
    return connect(address, subprotocols=["chi", *protocols], proxy=None, **options)


def test_everything_but_the_page_and_login_needs_the_token(web):
    asked = [(min(one.methods), re.sub(r"\{\w+\}", "x", one.path)) for one in ROUTES]
    asked += [("GET", "/api/later"), ("GET", "/elsewhere"), ("POST", "/"), ("GET", "/page/a.d.ts")]
    for headers in (NOBODY, {"authorization": "Bearer wrong"}):
        answers = {at: web.http.request(*at, headers=headers).status_code for at in asked}
        assert [at for at, code in answers.items() if code != 401] == [("POST", "/api/login")]
    page = web.http.get("/", headers=NOBODY)
    assert "default-src 'none'" in page.headers["content-security-policy"]
    again = web.http.get("/", headers={"if-none-match": page.headers["etag"]})
    assert (page.status_code, again.status_code) == (200, 304)
    assert web.http.get("/api/info").headers["cache-control"] == "no-store"

    with pytest.raises(InvalidStatus, match="403"):
        socket_to(web)
    with pytest.raises(InvalidStatus, match="403"):
        socket_to(web, f"token.{web_access.token()}", origin="http://127.0.0.1:1")


def test_other_hosts_and_sites_are_refused_even_when_loopback_is_trusted(serve):
    web = serve(trust_loopback=True)

    def error(**headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return web.http.get("/api/info", headers=NOBODY | named).json().get("error")

    assert error() is error(host="localhost:9") is error(origin=web.url[:-1]) is None
    assert error(host="example.org", x_forwarded_host="localhost") == "forbidden"
    assert error(host="127.0.0.1.example.org") == error(host="localhost/x") == "forbidden"
    assert error(origin="http://127.0.0.1:1") == error(origin="null") == "cross_origin"
    assert error(sec_fetch_site="same-site") == "cross_origin"
    assert web.http.get("/", headers={"sec-fetch-site": "cross-site"}).status_code == 200


def test_a_link_works_once_and_a_new_token_signs_everyone_out(web):
    def login(code):
        return web.http.post("/api/login", json={"code": code}, headers=NOBODY)

    code, unused = web_access.new_code(), web_access.new_code()
    assert login(code).json() == {"token": web_access.token()}
    assert login(code).status_code == 401
    assert stat.S_IMODE(paths.web_token_file().stat().st_mode) == 0o600

    moved = web.http.get("/", params={"token": web_access.token(), "view": "turn"})
    assert (moved.status_code, "set-cookie" in moved.headers) == (303, False)
    assert login(moved.headers["location"].removeprefix("./?view=turn#/?code=")).is_success

    with socket_to(web, f"token.{web_access.token()}") as socket:
        web_access.token(renew=True)
        socket.send('{"follow": null}')
        with pytest.raises(ConnectionClosed):
            socket.recv(30)
    assert web.http.get("/api/info").status_code == login(unused).status_code == 401


def test_a_proxy_may_keep_or_strip_its_base_path(serve):
    web = serve(public_url="https://chi.example.org/chi/")
    proxied = {"host": "chi.example.org", "origin": "https://chi.example.org"}
    for path in ("/chi/api/info", "/api/info", "/chi/", "/chi/page/main.js"):
        assert web.http.get(path, headers=proxied).status_code == 200
    assert web.http.get("/chi", headers=proxied).headers["location"] == "/chi/"
    assert web.http.get("/chi/api/info", headers=proxied | NOBODY).status_code == 401


def test_the_model_is_denied_the_token(workspace):
    def denied(tool, **arguments):
        return [vote.rule for vote in protect_chi(Judge(workspace).action(tool, **arguments))]

    web_access.token()
    assert denied("read", path=str(paths.web_token_file())) == ["chi-web-token"]
    assert denied("execute", command="cat ~/.local/state/samagotchi/web-token")
    assert denied("execute", command="cat web-token", cwd=str(paths.state_dir()))
    assert not denied("execute", command="npm install json-web-token")
