"""Who may use the HTTP server."""

import secrets
from urllib.parse import urlsplit

from fastapi import HTTPException, Request

from outlens.serving.options import is_loopback


def check_local(request: Request) -> None:
    """Without a token, refuse whatever a foreign web page makes a browser on this machine send.

    Such a page either states its own Origin, or has pointed its own name at loopback, which shows in Host.
    """
    host = request.headers.get("host", "")
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        name = ""
    if not is_loopback(name):
        raise HTTPException(403, "Without a token, this server answers only as localhost or a loopback address.")
    if request.headers.get("origin", f"http://{host}") != f"http://{host}":
        raise HTTPException(403, "Requests from other web pages are refused.")


def check_token(given: str | None, token: str) -> None:
    if not secrets.compare_digest((given or "").encode(), token.encode()):
        raise HTTPException(
            401,
            "The token is missing or wrong: send it as Authorization: Bearer TOKEN.",
            {"WWW-Authenticate": "Bearer"},
        )
