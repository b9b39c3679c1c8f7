"""The steps from some files to a result. Each is shown by a GET, and its form is saved by a POST."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from markupsafe import Markup
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

import floorwise as fw
from floorwise import guide
from floorwise.core.callers import flag_of, flags_in
from floorwise.core.errors import InputError
from floorwise.ui.pages import form_of, go_to, page, take_upload, workspace_of
from floorwise.ui.study import Study
from floorwise.ui.wording import Wording
from floorwise.ui.work import Work

#: A form's field for a column's role has this before the column's name.
_ROLE = "role:"
_OWN_ANSWERS = ("auction", "winner", "choose", "job_name")


@dataclass(frozen=True)
class Visit:
    """A request for one step of a study."""

    request: Request
    study: Study
    step: str

    @classmethod
    def of(cls, request: Request) -> Visit:
        """Return the visit that a request's address stands for."""
        study = workspace_of(request).study(request.path_params["id"])
        return cls(request, study, request.path_params.get("step", ""))

    def go_to(self, step: str) -> Response:
        """Send the browser to another step."""
        return go_to(self.request, f"study/{self.study.id}/{step}")

    def show(self, template: str, **context: Any) -> Response:
        """Return a page with what every step needs."""
        sale = self.study.sale
        known = sale or guide.Sale("second-price")
        shared = {"sale": sale, "words": known.words.terms, "say": Wording(known).of, "options": self.study.options}
        address = f"{self.request.app.state.root}/study/{self.study.id}"
        return page(self.request, template, study=self.study, step=self.step, address=address, **shared, **context)

    def work(self, task: str, inputs: list[Path], **arguments: Any) -> Work:
        """Return the work of a task on the study's logs."""
        arguments["logs"] = [path.name for path in self.study.logs]
        return workspace_of(self.request).work(task, arguments, inputs, f"study/{self.study.id}/{self.step}")

    def preview(self, reading: dict[str, Any]) -> Work:
        """Return the reading of the logs under these options, which starts by itself."""
        work = self.work("preview", self.study.logs, reading=reading)
        if not work.has_started:
            work.start()
        return work


# What each step shows


def _files(visit: Visit) -> Response:
    return visit.show("files.html")


def _sale(visit: Visit) -> Response:
    work = visit.preview({})
    if work.is_running:
        return visit.show("waiting.html", work=work, title="Looking at your file")
    first_look = work.outcome or {}
    # A file that cannot even be opened must be mended first, or be read in another way.
    fault = None if first_look.get("cells") else first_look.get("question")
    return visit.show("sale.html", first_look=first_look, fault=fault)


def _columns_work(visit: Visit) -> tuple[Work, str | None]:
    """Return the reading under the study's answers. If those cannot be used, return the first look, and why not."""
    try:
        reading = visit.study.reading()
    except InputError as error:
        return visit.preview({}), error.message
    return visit.preview(reading), None


def _columns(visit: Visit) -> Response:
    study = visit.study
    work, fault = _columns_work(visit)
    if work.is_running or work.was_cancelled:
        return visit.show("waiting.html", work=work, title="Reading your file")
    seen = work.outcome or {}
    if fault:
        seen |= {"question": {"message": fault}, "asks_about": [], "roles": {}}

    roles = seen.get("roles", {})
    is_guessed = any(warning["code"] == "floor-found" for warning in seen.get("warnings", ()))
    floor_column = next((column for column, role in roles.items() if role == "floor"), None)
    study.guessed_floors = floor_column if is_guessed else None
    if roles and "features" not in work.arguments["reading"]:
        study.found |= {column: role for column, role in roles.items() if column not in study.corrections}
    question = seen.get("error") or (seen.get("question") or {}).get("message")
    assert study.sale is not None
    if roles and seen["is_report"] != study.sale.is_report:
        question = _OTHER_KIND[seen["is_report"]]

    options = study.options.values()
    flags = flags_in(question or "")
    controls = [option for option in options if option.is_for_reading and option.kind != "role"]
    return visit.show(
        "columns.html",
        seen=seen,
        columns=list(dict.fromkeys([*seen.get("cells", ()), *roles])),
        question=question,
        asked=[option for option in controls if flag_of(option.name) in flags],
        missing=[option for option in options if roles and option.is_missing_from(roles)],
    )


_OTHER_KIND = {
    True: "This file has daily totals, and no bids. Go back to “The sale”, and say that you have only a daily report.",
    False: "This file was read as a log of bids. If it is a daily report, choose “Requests” for that column. "
    "Otherwise go back to “The sale”, and say what the winner pays.",
}


def _limits(visit: Visit, error: str | None = None) -> Response:
    study = visit.study
    try:
        work = visit.preview(study.reading())
    except InputError:
        return visit.go_to("columns")
    if work.is_running:
        return visit.show("waiting.html", work=work, title="Reading your file")
    seen = work.outcome or {}
    assert study.sale is not None
    if not seen.get("roles") or seen["is_report"] != study.sale.is_report:
        return visit.go_to("columns")
    return visit.show(
        "limits.html",
        columns=[name for name, role in seen["roles"].items() if role in ("feature", "unused", "floor")],
        error=error,
        asked=[name for name in study.options if flag_of(name) in flags_in(error or "")],
        jobs=workspace_of(visit.request).jobs,
    )


def _main_work(visit: Visit) -> Work:
    """Return the fit of the study as it stands, or for a report, the start of its weekly job."""
    study = visit.study
    assert study.sale is not None
    given = {"reading": study.reading(), "options": study.terms()}
    if not study.sale.is_report:
        return visit.work("fit", study.inputs(), **given)

    workspace = workspace_of(visit.request)
    now = workspace.clock()
    job = {"jobs": str(workspace.jobs), "name": study.job_name, "now": now and now.isoformat()}
    return visit.work("start_job", study.inputs(), **job, **given)


def _result(visit: Visit) -> Response:
    assert visit.study.sale is not None
    try:
        work = _main_work(visit)
    except InputError as error:
        return _limits(Visit(visit.request, visit.study, "limits"), error.message)
    outcome = work.outcome
    if outcome is None:
        return visit.show("waiting.html", work=work, title=visit.study.sale.words.say("Finding the best {floors}"))
    if "error" in outcome:
        return _limits(Visit(visit.request, visit.study, "limits"), outcome["error"])
    if "job" in outcome:
        return go_to(visit.request, f"job/{outcome['job']}")
    return visit.show("result.html", work=work, outcome=outcome, **_parts_of(outcome), **_look_up(visit, work, outcome))


def _parts_of(outcome: dict[str, Any]) -> dict[str, Markup]:
    """Cut the report after its verdict, where the page's controls go. It escaped users' text when it was rendered."""
    verdict, end, rest = outcome["report"].partition("</header>")
    return {"verdict": Markup(verdict + end), "rest": Markup(rest)}


def _look_up(visit: Visit, work: Work, outcome: dict[str, Any]) -> dict[str, Any]:
    """Return the segment that the address asks for, with its floor."""
    query = visit.request.query_params
    segment = {name: query.get(f"at:{name}", "").strip() for name in outcome["segments"]}
    if "look-up" not in query:
        return {"segment": segment}
    try:
        context = {name: value or None for name, value in segment.items()}
        return {"segment": segment, "explanation": fw.explain(work.downloads[outcome["model"]], context)}
    except InputError as error:
        return {"segment": segment, "look_up_error": error.message}


def _catalogue_work(visit: Visit) -> Work:
    study = visit.study
    catalogue = study.files["catalogue"]
    given = {"catalogue": catalogue.name, "reading": study.reading(), "options": study.terms()}
    return visit.work("price_catalogue", [*study.inputs(), catalogue], **given)


def _catalogue(visit: Visit) -> Response:
    if "catalogue" not in visit.study.files:
        return visit.show("next_sale.html")
    try:
        work = _catalogue_work(visit)
    except InputError as error:
        return visit.show("next_sale.html", error=error.message)
    if work.is_running:
        return visit.show("waiting.html", work=work, title="Pricing your catalogue")
    outcome = work.outcome
    if outcome is None or "error" in outcome:
        return visit.show("next_sale.html", error=outcome and outcome["error"])
    return visit.show("next_sale.html", work=work, outcome=outcome, **_parts_of(outcome))


_STEPS: dict[str, Callable[[Visit], Response]] = {
    "files": _files,
    "sale": _sale,
    "columns": _columns,
    "limits": _limits,
    "result": _result,
    "catalogue": _catalogue,
}


def _earlier_step(visit: Visit, step: str) -> str | None:
    """Return the step that must be done before this one, if any is still open."""
    if step not in _STEPS:
        raise HTTPException(404)
    if step != "files" and not visit.study.logs:
        return "files"
    if step not in ("files", "sale") and visit.study.sale is None:
        return "sale"
    return None


async def _show_step(request: Request) -> Response:
    visit = Visit.of(request)
    if earlier := _earlier_step(visit, visit.step):
        return visit.go_to(earlier)
    return _STEPS[visit.step](visit)


# What its forms do


async def _save_step(request: Request) -> Response:
    """Keep a form's answers. Its button says what is to happen next; the script sends none, and only saves."""
    visit = Visit.of(request)
    study = visit.study
    form = await form_of(request)
    _keep_answers(study, form)
    if "remove" in form:
        study.remove_file(form["remove"])
        return visit.go_to(visit.step)
    if "go" not in form:
        return Response(status_code=204)

    if (visit.step, form["go"]) == ("columns", "limits"):
        study.confirm_floors()
    following = Visit(request, study, form["go"])
    if not _earlier_step(following, following.step):
        with suppress(InputError):  # the step shows it
            _start(following)
    return visit.go_to(following.step)


def _keep_answers(study: Study, form: dict[str, str]) -> None:
    study.answers |= {name: text for name, text in form.items() if name in _OWN_ANSWERS}
    # Which options apply depends on the answers above.
    study.answers |= {name: text for name, text in form.items() if name in study.options}
    roles = {name.removeprefix(_ROLE): role for name, role in form.items() if name.startswith(_ROLE)}
    if roles:
        study.correct_roles(roles)


def _start(visit: Visit) -> None:
    """Start the work that a step shows, and stop any earlier work of that step, which nobody now waits for."""
    if visit.step == "result":
        work = _main_work(visit)
    elif visit.step == "catalogue" and "catalogue" in visit.study.files:
        work = _catalogue_work(visit)
    elif visit.step == "columns":
        work, _ = _columns_work(visit)
    else:
        return
    for other in workspace_of(visit.request).works.values():
        if other is not work and other.shown_at == work.shown_at:
            other.cancel()
    work.start()


async def _upload(request: Request) -> Response:
    study = Visit.of(request).study
    slot = request.path_params["slot"]
    takes_a_file = [name for name, option in study.options.items() if option.kind == "floors"]
    if slot not in ("logs", "catalogue", *takes_a_file):
        raise HTTPException(404)

    def keep(path: Path, name: str) -> None:
        study.add_file(slot, path.rename(study.place_for(name)))

    return await take_upload(request, study.folder, keep)


ROUTES = [
    Route("/study/{id}/files/{slot}", _upload, methods=["PUT"]),
    Route("/study/{id}/{step}", _show_step),
    Route("/study/{id}/{step}", _save_step, methods=["POST"]),
]
