"""Rendering a page, and reading what one sends back."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote

from jinja2 import ChoiceLoader, Environment, PackageLoader
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

from floorwise.core.errors import InputError
from floorwise.core.words import amount, price
from floorwise.ui import uploads
from floorwise.ui.workspace import Workspace

_MOST_FORM_BYTES = 10**6


@cache
def _templates() -> Environment:
    loader = ChoiceLoader([PackageLoader("floorwise.ui"), PackageLoader("floorwise.present.report")])
    environment = Environment(loader=loader, autoescape=True, trim_blocks=True)
    environment.filters |= {"amount": amount, "price": price, "percent": "{:+.1%}".format, "share": "{:.1%}".format}
    environment.tests["contains"] = operator.contains
    return environment


def workspace_of(request: Request) -> Workspace:
    """Return what the page knows."""
    return request.app.state.workspace


def page(request: Request, template: str, **context: Any) -> Response:
    """Return a page. Its templates get ``root``, with which every address begins."""
    limit = {"most_bytes": uploads.MOST_BYTES, "size_limit": uploads.LIMIT_IN_WORDS}
    return HTMLResponse(_templates().get_template(template).render(context | limit, root=request.app.state.root))


def go_to(request: Request, address: str) -> Response:
    """Send the browser on after a form, so that reloading does not send the form again."""
    return RedirectResponse(f"{request.app.state.root}/{quote(address)}", 303)


async def form_of(request: Request) -> dict[str, str]:
    """Return a form's fields."""
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MOST_FORM_BYTES:
            raise HTTPException(413)
    return dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))


async def take_upload(request: Request, folder: Path, keep: Callable[[Path, str], None]) -> Response:
    """Receive a file within a folder, and answer the page's script with any error."""
    try:
        await uploads.receive(request, folder, keep)
    except InputError as error:
        return JSONResponse({"error": error.message}, 400)
    return JSONResponse({})
