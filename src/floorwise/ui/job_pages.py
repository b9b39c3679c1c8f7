"""The weekly routine for a daily report. It is the job of ``floorwise run``, in a folder of its own."""

from __future__ import annotations

from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

import floorwise as fw
from floorwise import guide
from floorwise.core.errors import InputError
from floorwise.read.sources.paths import local_files
from floorwise.ui.pages import form_of, go_to, page, take_upload, workspace_of
from floorwise.ui.uploads import free_place
from floorwise.ui.wording import Wording
from floorwise.ui.workspace import REPORTS, SETTINGS


def _folder_of(request: Request) -> Path:
    return workspace_of(request).job_folder(request.path_params["name"])


def _exports(folder: Path) -> list[Path]:
    """Return the job's reports, the newest first."""
    return sorted(local_files([str(folder / REPORTS)]), key=lambda path: path.stat().st_mtime, reverse=True)


def _downloads(folder: Path, status: fw.job.Status) -> dict[str, tuple[str, Path]]:
    """Return the title and the file of each download that exists."""
    files = {
        "checklist": ("The checklist", status.checklist_file),
        "floors": ("All the floors", status.live),
        "report": ("The report", status.report),
        "settings": ("The settings", folder / SETTINGS),
    }
    # Settings can be edited to name any path, but the page hands out nothing from outside the job's folder.
    return {
        kind: (title, path)
        for kind, (title, path) in files.items()
        if path is not None and path.resolve().is_relative_to(folder.resolve())
    }


def _show(request: Request, error: str | None = None) -> Response:
    folder = _folder_of(request)
    run = workspace_of(request).job_runs.get(folder.name)
    shared = {"folder": folder, "say": Wording(guide.Sale(None)).of}
    if run and run.is_running:
        return page(request, "waiting.html", work=run, title="Reading your reports", **shared)

    outcome = (run and run.outcome) or {}
    try:
        status = fw.job.status(folder / SETTINGS)
    except InputError as fault:
        return page(request, "job.html", job=None, error=fault.message, **shared)
    return page(
        request,
        "job.html",
        job=status,
        error=error or outcome.get("error"),
        exports=_exports(folder),
        downloads=_downloads(folder, status),
        command=guide.command_line(["run", str(folder / SETTINGS)], {}),
        **shared,
    )


async def _show_job(request: Request) -> Response:
    return _show(request)


async def _act(request: Request) -> Response:
    """Save the ticks, remove a report, or run the job."""
    folder = _folder_of(request)
    form = await form_of(request)
    if "checklist" in form:
        try:
            _tick_off(folder, form)
        except InputError as error:
            return _show(request, error.message)
        if "save" not in form:  # the script saves each tick as it is made
            return Response(status_code=204)
    for path in _exports(folder):
        if path.name == form.get("remove"):
            try:
                path.unlink()
            except PermissionError:
                return _show(request, f"{path.name} is in use. Close it, or let the run finish, and remove it then.")
            workspace_of(request).job_runs.pop(folder.name, None)  # its error may have been about that file
    if "run" in form:
        _run(request, folder, form["run"])
    return go_to(request, f"job/{folder.name}")


def _tick_off(folder: Path, form: dict[str, str]) -> None:
    status = fw.job.status(folder / SETTINGS)
    if form["checklist"] != str(status.ran_at):
        raise InputError("usage", "The job has run since that list was shown. Here is the list as it now stands.")
    fw.job.tick_off(folder / SETTINGS, [row for row in range(len(status.checklist)) if f"made:{row}" in form])


def _run(request: Request, folder: Path, how: str) -> None:
    workspace = workspace_of(request)
    earlier = workspace.job_runs.get(folder.name)
    if earlier and earlier.is_running:
        return
    now = workspace.clock()
    arguments = {
        "settings": str(folder / SETTINGS),
        "now": now and now.isoformat(),
        "settle": how == "settle",
        "resume": how == "resume",
        "nonce": workspace.new_id(),
    }
    workspace.job_runs[folder.name] = workspace.work("run_job", arguments, [], f"job/{folder.name}")
    workspace.job_runs[folder.name].start()


async def _upload(request: Request) -> Response:
    folder = _folder_of(request)

    def keep(path: Path, name: str) -> None:
        path.rename(free_place(folder / REPORTS, name))

    # It arrives on the same disk as the reports, so that it joins them in one step, and a run never meets half of it.
    return await take_upload(request, folder, keep)


async def _download(request: Request) -> Response:
    folder = _folder_of(request)
    try:
        status = fw.job.status(folder / SETTINGS)
    except InputError:  # the job's own page says what is wrong
        raise HTTPException(404) from None
    found = _downloads(folder, status).get(request.path_params["kind"])
    if found is None:
        raise HTTPException(404)
    _, path = found
    return FileResponse(path, filename=path.name)


ROUTES = [
    Route("/job/{name}", _show_job),
    Route("/job/{name}", _act, methods=["POST"]),
    Route("/job/{name}/files", _upload, methods=["PUT"]),
    Route("/job/{name}/download/{kind}", _download),
]
