"""Naming grains, teaching, and reference samples."""

from typing import Annotated, Any, Literal, TypeVar

import msgspec
from flask import Blueprint, abort, render_template, request, send_file

from edgepollen.errors import SettingError
from edgepollen.records import NOT_POLLEN, Taxon
from edgepollen.storage.database import NO_LIMIT
from edgepollen.storage.state import REFERENCE, TAUGHT, ReferenceRequest
from edgepollen.workflows.packs import pack_in_use
from edgepollen.workflows.review import (
    REPORT,
    describe_taxon,
    group_look_alikes,
    name_grains,
    taxon_named,
    teach_from_labels,
    undo_naming,
)

from .pages import PAGE, current_store, number_argument

Body = TypeVar("Body")
Label = Annotated[str, msgspec.Meta(max_length=100, pattern=r"^[^\x00-\x1f]*$")]
review = Blueprint("review", __name__)
_SMALLEST_GROUP = 3


class _Naming(msgspec.Struct):
    label: Label
    grains: Annotated[
        list[Annotated[int, msgspec.Meta(ge=0, lt=2**62)]], msgspec.Meta(max_length=5000)
    ] = []


class _Describing(msgspec.Struct):
    name: Label
    display: Label = ""
    group: Literal["", "tree", "grass", "weed"] = ""
    kind: Literal["", "nectar", "no nectar", "not pollen"] = ""


def _body(kind: type[Body]) -> Body:
    try:
        return msgspec.json.decode(request.get_data(), type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        abort(400, str(error))


@review.get("/review")
def groups() -> str:
    store = current_store()
    unnamed = store.grains.unnamed(number_argument("before", NO_LIMIT), PAGE)
    found = group_look_alikes(store, unnamed)
    return render_template(
        "review.html",
        groups=[group for group in found if len(group) >= _SMALLEST_GROUP],
        odd=[grain for group in found if len(group) < _SMALLEST_GROUP for grain in group],
        before=unnamed[-1].grain if sum(map(len, found)) == PAGE else None,
    )


@review.post("/label")
def label() -> dict[str, str]:
    naming = _body(_Naming)
    if not naming.grains:
        raise SettingError("Select some grains first.")
    name = taxon_named(current_store(), naming.label)
    count = name_grains(current_store(), naming.grains, name)
    return {"message": f"{count} marked as {name}."}


@review.post("/undo")
def undo() -> dict[str, str]:
    count = undo_naming(current_store())
    return {"message": f"Undone for {count}." if count else "There is nothing to undo."}


@review.get("/teach")
def teaching() -> str:
    store = current_store()
    return render_template(
        "teach.html",
        labelled=store.grains.label_counts(),
        not_pollen=NOT_POLLEN,
        in_use=pack_in_use(store, store.site.pack),
        taught=store.state.get(TAUGHT),
        reference=store.state.get(REFERENCE),
        report=store.state.get(REPORT),
    )


@review.post("/teach")
def teach() -> dict[str, str]:
    report, few = teach_from_labels(current_store(), replace="replace" in _body(dict[str, str]))
    left_out = f" Too few examples of {', '.join(few)}." if few else ""
    return {"message": f"Taught {len(report.examples)} taxa; the new pack is at work.{left_out}"}


@review.get("/taught.pack")
def taught_pack() -> Any:
    if not (taught := current_store().state.get(TAUGHT)):
        abort(404, "Nothing has been taught here yet.")
    return send_file(
        (current_store().folder / taught.file).absolute(),
        as_attachment=True,
        download_name="taught.pack",
    )


@review.post("/taxon")
def describe() -> dict[str, str]:
    said = _body(_Describing)
    nectar = {"nectar": True, "no nectar": False}.get(said.kind)
    taxon = Taxon(
        taxon_named(current_store(), said.name),
        said.display.strip(),
        said.group or None,
        nectar,
        said.kind != "not pollen",
    )
    describe_taxon(current_store(), taxon)
    return {"message": "Saved. Teach again to put it into the pack."}


@review.post("/reference")
def ask_for_reference() -> dict[str, str]:
    current_store().state.set(
        REFERENCE, ReferenceRequest(taxon_named(current_store(), _body(_Naming).label))
    )
    return {"message": "The station is asked. Keep the plant away until it says so."}


@review.post("/reference/cancel")
def cancel_reference() -> dict[str, str]:
    current_store().state.set(REFERENCE, None)
    return {"message": "Cancelled."}
