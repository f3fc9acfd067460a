"""The pages Review and Teach, with a pack's examples and reference samples."""

from collections import Counter
from typing import Any

import msgspec
from flask import Blueprint, Response, abort, render_template, request, send_file, url_for

from edgepollen.records import NOT_POLLEN, UNKNOWN
from edgepollen.storage.database import NO_LIMIT
from edgepollen.storage.grains import StoredGrain
from edgepollen.storage.state import REFERENCE, TAUGHT, ReferenceRequest
from edgepollen.taxa.teaching import REVIEWED, Suspect
from edgepollen.workflows.examples import (
    example_picture,
    pack_example_taxa,
    pack_examples,
    remove_example,
)
from edgepollen.workflows.packs import pack_in_use
from edgepollen.workflows.review import (
    REPORT,
    grains_like,
    group_look_alikes,
    taxon_named,
    teach_from_labels,
)
from edgepollen.workflows.suggestions import suggested_taxa

from .corrections import Naming, Number, body_of
from .pages import PAGE, current_store, number_argument

review = Blueprint("review", __name__)
_SMALLEST_GROUP = 3
_DOUBTFUL = 0.75  # a grain's sureness, under which it comes first
_FIRST = 48  # doubtful grains, and spores, on the first page
_MOST_EXAMPLES = 40  # of which look-alikes are sought


class _Removing(msgspec.Struct):
    example: Number
    removed: bool


def _perhaps(group: list[StoredGrain]) -> str:
    names = [taxon.display.lower() for taxon in suggested_taxa(current_store(), group)]
    return f": by season and size, perhaps {' or '.join(names)}" if names else ""


def _grouped(title: str, grains: list[StoredGrain]) -> list[tuple[str, list[StoredGrain]]]:
    found = group_look_alikes(current_store(), grains)
    groups = [group for group in found if len(group) >= _SMALLEST_GROUP]
    titled = [(f"{title}, group {n}{_perhaps(group)}", group) for n, group in enumerate(groups, 1)]
    if odd := [grain for group in found[len(groups) :] for grain in group]:
        titled.append((f"{title}, unlike the others" if groups else title, odd))
    return titled


@review.get("/review")
def groups() -> str:
    """The most doubtful, then those with no name, then spores. `show` picks one of the three."""
    grains, show = current_store().grains, request.args.get("show")
    before, skip = number_argument("before", NO_LIMIT), number_argument("skip", 0)
    sections, more = [], None
    if show == "doubtful":
        found = grains.doubtful(2, PAGE, skip)
        sections = [("The least sure first", found)] if found else []
        more = url_for(".groups", show=show, skip=skip + PAGE) if len(found) == PAGE else None
    elif show == "spores":
        found = grains.spores(before, PAGE)
        sections = _grouped("Spores", found)
    else:
        doubtful = [] if "before" in request.args else grains.doubtful(_DOUBTFUL, _FIRST)
        found, first = grains.unnamed(before, PAGE), {grain.grain for grain in doubtful}
        sections = [("Most doubtful", doubtful)] if doubtful else []
        sections += _grouped("Unnamed", [grain for grain in found if grain.grain not in first])
        sections += _grouped("Spores", grains.spores(before, _FIRST))
    if show != "doubtful" and len(found) == PAGE and found[-1].has_picture:
        more = url_for(".groups", show=show, before=found[-1].grain)
    return render_template("review.html", sections=sections, more=more, show=show)


@review.get("/review/like")
def like() -> str:
    store = current_store()
    numbers = [n for n in request.args.getlist("grain", int) if 0 <= n < NO_LIMIT]
    examples = store.grains.get(numbers[:_MOST_EXAMPLES])
    close, others = grains_like(store, examples) if examples else ([], [])
    labels = {grain.label for grain in examples}
    return render_template(
        "like.html",
        examples=examples,
        label=labels.pop() if len(labels) == 1 else None,
        close=close[:PAGE],
        others=(close[PAGE:] + others)[:_FIRST],
    )


def _address_of(suspect: Suspect) -> str:
    """Another folder's grain of that number may be among the configured pack's examples."""
    number = suspect.source.removeprefix(REVIEWED)
    if suspect.source.startswith(REVIEWED) and number.isdecimal() and len(number) < 18:
        found = current_store().grains.get([int(number)])
        if found and (found[0].label == suspect.taxon or not current_store().site.pack):
            return url_for("viewer.view", number=found[0].frame, grain=found[0].grain)
    return url_for(".examples", taxon=suspect.taxon, source=suspect.source, _anchor="suspect")


@review.get("/teach")
def teaching() -> str:
    store = current_store()
    labelled = store.grains.label_counts()
    labelled.pop(UNKNOWN, None)
    return render_template(
        "teach.html",
        labelled=labelled,
        of_pack=Counter(pack_example_taxa(store)),
        renamed=store.taxa.renamed(),
        not_pollen=NOT_POLLEN,
        in_use=pack_in_use(store, store.site.pack),
        taught=store.state.get(TAUGHT),
        reference=store.state.get(REFERENCE),
        report=store.state.get(REPORT),
        address_of=_address_of,
    )


@review.post("/teach")
def teach() -> dict[str, str]:
    report, few = teach_from_labels(current_store(), replace="replace" in body_of(dict[str, str]))
    taught = "1 taxon" if len(report.examples) == 1 else f"{len(report.examples)} taxa"
    left_out = f" Too few examples of {', '.join(few)}." if few else ""
    return {"message": f"Taught {taught}; the new pack is at work.{left_out}"}


@review.get("/examples")
def examples() -> str:
    store, taxon, skip = current_store(), request.args.get("taxon", ""), number_argument("skip", 0)
    found = pack_examples(store, taxon, skip, PAGE) if pack_example_taxa(store) else []
    return render_template(
        "examples.html",
        taxon=taxon,
        examples=found,
        more=skip + PAGE if len(found) == PAGE else None,
        grains=store.grains.labelled(taxon, NO_LIMIT, PAGE),
    )


@review.get("/example/<int(max=1000000):number>.jpg")
def example(number: int) -> Response:
    return Response(example_picture(current_store(), number), mimetype="image/jpeg")


@review.post("/example")
def remove() -> dict[str, str]:
    asked = body_of(_Removing)
    remove_example(current_store(), asked.example, removed=asked.removed)
    return {"message": f"{'Removed' if asked.removed else 'Put back'}. Teach again to use that."}


@review.get("/taught.pack")
def taught_pack() -> Any:
    if not (taught := current_store().state.get(TAUGHT)):
        abort(404, "Nothing has been taught here yet.")
    return send_file(
        (current_store().folder / taught.file).absolute(),
        as_attachment=True,
        download_name="taught.pack",
    )


@review.post("/reference")
def ask_for_reference() -> dict[str, str]:
    current_store().state.set(
        REFERENCE, ReferenceRequest(taxon_named(current_store(), body_of(Naming).label))
    )
    return {"message": "The station is asked. Keep the plant away until it says so."}


@review.post("/reference/cancel")
def cancel_reference() -> dict[str, str]:
    current_store().state.set(REFERENCE, None)
    return {"message": "Cancelled."}
