"""The page's addresses. Only the login and the static files are open without a session."""

import logging
import re
import secrets
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, quote, urlencode
from wsgiref.types import WSGIApplication

from bottle import Bottle, HTTPError, HTTPResponse, request, static_file

from gateway.core.durations import DAY, SECOND
from gateway.core.errors import UserError
from gateway.core.words import count
from gateway.web import actions
from gateway.web.guards import guarded
from gateway.web.login import SESSION, Logins, Session, TooManyGuesses
from gateway.web.pages import Missing, Pages
from gateway.web.render import STATIC, render
from gateway.web.source import Live
from gateway.web.times import Times, zone_named

if TYPE_CHECKING:
    from gateway.web.captures import Replayed

NUMBER = "<number:re:[0-9]{1,18}>"  # as much as fits SQLite's integers
LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]*")
MARK_LASTS = 400 * DAY  # the most that browsers allow
HEADLINES = {403: "That did not go through", 404: "Not found", 500: "Something went wrong"}

log = logging.getLogger(__name__)


def application(source: "Live | Replayed", logins: Logins, port: int, names: Collection[str]) -> WSGIApplication:
    site, app = Site(source, logins, port), Bottle()
    app.default_error_handler = _error_page
    app.get("/static/<name>", callback=lambda name: static_file(name, STATIC))
    app.get("/login", callback=site.login_page)
    app.post("/login", callback=site.log_in)
    private = partial(app.route, apply=[site.private])
    private("/logout", "POST", site.log_out)
    private("/", "GET", site.showing(Pages.home))
    private("/devices", "GET", site.showing(Pages.devices))
    private("/devices/<mac>", "GET", site.showing(Pages.device))
    private("/incidents", "GET", site.showing(Pages.incidents))
    private(f"/incidents/{NUMBER}", "GET", site.showing(lambda pages, number: pages.incident(int(number))))
    private(f"/incidents/{NUMBER}/evidence", "GET", site.showing(_download))
    if isinstance(source, Live):
        private("/expected", "GET", site.showing(Pages.expected))
        private(f"/devices/<mac>/<action:re:{'|'.join(actions.ON_DEVICE)}>", "POST", _acting(source, actions.on_device))
        private(f"/incidents/{NUMBER}/expect", "POST", _acting(source, actions.expect))
        private(f"/expected/{NUMBER}/undo", "POST", _acting(source, actions.undo))
    return guarded(app, names)


class Site:
    def __init__(self, source: "Live | Replayed", logins: Logins, port: int) -> None:
        self._source, self._logins = source, logins
        self._replayed = None if isinstance(source, Live) else source
        self._cookie = f"gateway_session_{port}"  # a browser shares its cookies among a host's ports
        self._mark = f"gateway_browser_{port}"

    def private(self, handle: Callable[..., Any]) -> Callable[..., Any]:
        def checked(**parts: str) -> Any:
            try:
                session = self._logins.session(request.get_cookie(self._cookie, ""))
            except UserError:
                session = None
            if not session:
                back = _form().get("next", "/") if request.method == "POST" else _here()
                return _redirect("/login" if back == "/" else f"/login?{urlencode({'next': back})}")
            if request.method == "POST" and not secrets.compare_digest(
                _form().get("token", "").encode(), session.token.encode()
            ):
                raise HTTPError(403, "The form was out of date, or came from another site. Open the page again.")
            return handle(session, **parts)

        return checked

    def showing(self, page: Callable[..., Any]) -> Callable[..., Any]:
        def show(session: Session, **parts: str) -> Any:
            times, notice = Times(zone_named(request.get_cookie("gateway_zone", ""))), None
            if not (updating := request.get_header("Gateway-Update")):  # by the script of a page that was left open
                notice, session.notice = session.notice, None
            frame = {"token": session.token, "here": _here(), "section": request.path.split("/")[1], "notice": notice}
            if isinstance(self._source, Live) and not updating:
                self._source.freshen()
            try:
                with self._source.scene(times) as scene:
                    return page(Pages(scene, times, _query(), frame, self._replayed), **parts)
            except Missing as error:
                raise HTTPError(404, str(error)) from error
            except UserError as error:
                raise HTTPError(503, str(error)) from error

        return show

    def login_page(self, problem: str = "", status: int = 200, **headers: Any) -> HTTPResponse:
        hint = "Forgot it? On the gateway, run `sudo gateway web --set-password`."
        values = {"open": True, "problem": problem, "next": _form().get("next") or _query().get("next", "/")}
        try:
            self._logins.password()
        except UserError as error:
            values |= {"open": False, "problem": str(error)}
        page = render(
            "login", **values, hint="It is in the link that `gateway web` printed." if self._replayed else hint
        )
        return HTTPResponse(page, status, **headers)

    def log_in(self) -> HTTPResponse:
        address = request.environ.get("REMOTE_ADDR", "")  # bottle's own would believe any X-Forwarded-For
        try:
            cookie = self._logins.log_in(address, _form().get("password", ""), request.get_cookie(self._mark, ""))
        except TooManyGuesses as wait:
            span = count(wait.seconds, "second") if wait.seconds < 120 else count(-(-wait.seconds // 60), "minute")
            return self.login_page(f"Too many wrong passwords. Try again in {span}.", 429, Retry_After=wait.seconds)
        except UserError:
            return self.login_page(status=403)
        if not cookie:
            log.warning("a wrong password from %s", address)
            return self.login_page("That is not the password.", 403)
        answer = _redirect(_form().get("next", "/"))
        secure = request.get_header("Origin", "").startswith("https:")  # true behind any proxy that does TLS
        keep = partial(answer.set_cookie, httponly=True, samesite="lax", secure=secure)
        keep(self._cookie, cookie, path="/", max_age=SESSION // SECOND)
        keep(self._mark, self._logins.mark(), path="/login", max_age=MARK_LASTS // SECOND)
        return answer

    def log_out(self, _: Session) -> HTTPResponse:
        self._logins.log_out(request.get_cookie(self._cookie))
        answer = _redirect("/login")
        answer.delete_cookie(self._cookie, path="/")
        return answer


def _acting(source: Live, action: Callable[..., str]) -> Callable[..., HTTPResponse]:
    def act(session: Session, **parts: str) -> HTTPResponse:
        back = _form().get("next", "/")
        try:
            session.notice = "good", action(source.socket_path, _form(), **parts)
            back = "/devices" if parts.get("action") == "forget" else back
        except UserError as error:
            session.notice = "bad", str(error)
        source.expire()
        return _redirect(back)

    return act


def _download(pages: Pages, number: str) -> Any:
    path: Path = pages.evidence(int(number))
    return static_file(path.name, path.parent, mimetype="application/vnd.tcpdump.pcap", download=True)


def _query() -> dict[str, str]:
    return dict(parse_qsl(request.query_string))


def _form() -> dict[str, str]:
    return dict(parse_qsl(request.body.read().decode(errors="replace")))


def _here() -> str:
    return quote(request.path, "/:") + (f"?{urlencode(query)}" if (query := _query()) else "")


def _redirect(path: str) -> HTTPResponse:
    return HTTPResponse(status=303, Location=path if LOCAL_PATH.fullmatch(path) else "/")


def _error_page(error: HTTPError) -> str:
    text = "See `journalctl -u gateway-web` on the gateway." if error.status_code == 500 else str(error.body)
    if text.startswith("Not found: "):  # bottle's own words
        text = "There is no page at this address."
    return render("error", headline=HEADLINES.get(error.status_code, error.status_line[4:]), text=text)
