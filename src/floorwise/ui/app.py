"""The page's routes, and those of its pages that belong to no study or job."""

from __future__ import annotations

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp

from floorwise import guide
from floorwise.ui import job_pages, study_pages
from floorwise.ui.guard import Guard
from floorwise.ui.pages import go_to, page, workspace_of
from floorwise.ui.work import Work
from floorwise.ui.workspace import Workspace


def make_app(workspace: Workspace, key: str, port: int) -> ASGIApp:
    """Return the application, all of whose addresses begin with the ``key``."""
    routes = [
        Route("/", _start),
        Route("/example/{name}", _try_example, methods=["POST"]),
        Route("/work/{id}", _progress),
        Route("/work/{id}/cancel", _cancel, methods=["POST"]),
        Route("/work/{id}/files/{name}", _download),
        *study_pages.ROUTES,
        *job_pages.ROUTES,
    ]
    app = Starlette(routes=[Mount(f"/{key}", routes=routes)], exception_handlers={404: _not_found})
    app.state.workspace = workspace
    app.state.root = f"/{key}"
    return Guard(app, key, port)


async def _start(request: Request) -> Response:
    workspace = workspace_of(request)
    return page(
        request,
        "start.html",
        new_id=workspace.new_id(),
        examples=guide.EXAMPLES,
        studies=[study for study in workspace.studies.values() if study.logs],
        jobs=workspace.job_names(),
    )


async def _try_example(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in guide.EXAMPLES:
        raise HTTPException(404)
    workspace = workspace_of(request)
    study = workspace.study(workspace.new_id())
    log, *catalogue = await run_in_threadpool(guide.write_example, name, study.folder)
    study.add_file("logs", log)
    for path in catalogue:
        study.add_file("catalogue", path)
    study.take_example(guide.EXAMPLES[name].options)
    return go_to(request, f"study/{study.id}/sale")


def _work_of(request: Request) -> Work:
    work = workspace_of(request).works.get(request.path_params["id"])
    if work is None:
        raise HTTPException(404)
    return work


async def _progress(request: Request) -> Response:
    work = _work_of(request)
    return JSONResponse({"running": work.is_running, "step": work.step, "seconds": work.seconds})


async def _cancel(request: Request) -> Response:
    work = _work_of(request)
    work.cancel()
    return go_to(request, work.shown_at)


async def _download(request: Request) -> Response:
    name = request.path_params["name"]
    path = _work_of(request).downloads.get(name)
    if path is None:
        raise HTTPException(404)
    return FileResponse(path, filename=name)


async def _not_found(request: Request, _: Exception) -> Response:
    response = page(request, "missing.html")
    response.status_code = 404
    return response
