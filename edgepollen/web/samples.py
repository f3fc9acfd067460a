"""A sample's page, its report and its CSV. All are made from the database as it stands."""

import io
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from flask import (
    Blueprint,
    Response,
    abort,
    redirect,
    render_template,
    request,
    url_for,
)

from edgepollen.reports.tables import write_rows
from edgepollen.storage.store import Store
from edgepollen.workflows.folder import grain_rows
from edgepollen.workflows.report import facts, figures_html, reason_text, sample_report, title_of
from edgepollen.workflows.samples import Result, read_sample

from .corrections import Label, body_of
from .pages import current_store, number_argument

samples = Blueprint("samples", __name__)
_SAMPLE = "/sample/<int(max=4611686018427387904):number>"
_GALLERY = 120
_PICTURES = 12
_REPORT_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
)


class _Heading(msgspec.Struct):
    sample_id: Label
    analyst: Label


def _result(number: int) -> Result:
    if not current_store().samples.get(number):
        abort(404, "There is no such sample.")
    return read_sample(current_store(), number)


@samples.get("/samples")
def index() -> Any:
    store = current_store()
    found = [s for s in store.samples.all()[::-1] if store.frames.of_sample(s.sample, most=1)]
    if len(found) == 1 and found[0].finished:
        return redirect(url_for(".sample", number=found[0].sample))
    return render_template("samples.html", samples=found)


@samples.get(_SAMPLE)
def sample(number: int) -> str:
    store, result = current_store(), _result(number)
    largest = next((name for name, _ in result.counts.most_common(1)), "")
    name, skip = request.args.get("taxon", largest), number_argument("skip", 0)
    tallies = result.tallies.get(name, [])
    shown = store.tallies.by_doubt(number, tallies, _GALLERY, skip) if tallies else []
    frames = store.frames.of_sample(number, most=_PICTURES + 1)
    return render_template(
        "sample.html",
        result=result,
        title=title_of(result),
        facts=facts(store, result),
        figures=figures_html(
            result, lambda name: url_for(".sample", number=number, taxon=name, _anchor="gallery")
        ),
        name=name,
        heading=reason_text(name) if name in result.left_out else result.display(name),
        count=sum(tally.grains for tally in tallies),
        grains=store.grains.get(shown),
        skip=skip,
        frames=frames[:_PICTURES],
        more=len(frames) > _PICTURES,
    )


@samples.post(_SAMPLE)
def sign(number: int) -> dict[str, str]:
    heading = body_of(_Heading)
    current_store().samples.sign(number, heading.sample_id.strip() or None, heading.analyst.strip())
    return {"message": "Saved."}


@samples.get(f"{_SAMPLE}/report.html")
def report(number: int) -> Response:
    page = sample_report(current_store(), _result(number))
    return Response(page, headers={"Content-Security-Policy": _REPORT_POLICY})


def _in_pieces(rows: Iterable[Iterable[Any]]) -> Iterator[str]:
    rows = iter(rows)
    while some := list(itertools.islice(rows, 1000)):
        write_rows(text := io.StringIO(), some)
        yield text.getvalue()


def _csv(pieces: Iterator[str]) -> Response:
    return Response(pieces, mimetype="text/csv", headers={"Content-Disposition": "attachment"})


@samples.get(f"{_SAMPLE}/counts.csv")
def counts(number: int) -> Response:
    return _csv(_in_pieces(_result(number).rows()))


@samples.get(f"{_SAMPLE}/grains.csv")
def grains(number: int) -> Response:
    folder, _ = current_store().folder, _result(number)

    def pieces() -> Iterator[str]:
        with Store(folder, create=False) as store:  # the request's own is closed by then
            yield from _in_pieces(grain_rows(store, number))

    return _csv(pieces())
