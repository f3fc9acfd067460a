"""Naming grains, teaching, and reference samples."""

import hashlib
import threading
from collections import OrderedDict
from typing import Annotated, Any, Literal, TypeVar

import msgspec
import numpy as np
from flask import Blueprint, abort, g, render_template, request, send_file

from edgepollen.errors import SettingError
from edgepollen.pictures.files import decoded
from edgepollen.records import NOT_POLLEN, UNKNOWN, Floats, Taxon
from edgepollen.station.learning import teach_from_labels
from edgepollen.station.upkeep import Reference, Taught
from edgepollen.storage.corrections import Corrections
from edgepollen.storage.gallery import Gallery
from edgepollen.storage.logbook import Logbook
from edgepollen.taxa.descriptions import plain_taxon, same_name
from edgepollen.taxa.groups import look_alikes
from edgepollen.vision.backbone import Backbone

from .pages import PAGE, number_argument

Body = TypeVar("Body")
Label = Annotated[str, msgspec.Meta(max_length=100, pattern=r"^[^\x00-\x1f]*$")]
review = Blueprint("review", __name__)
_heavy = threading.Lock()  # a Pi has memory for one backbone at work beside the station's
_embedded: OrderedDict[bytes, Floats] = OrderedDict()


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


def _taxon_named(typed: str) -> str:
    """The taxon that has this name or display name in any case, or else a new one."""
    corrections, name = Corrections(g.database), same_name(typed)
    if name.casefold() in ("", UNKNOWN, "total", "date"):
        raise SettingError(
            "Type the plant's name first." if not name else f"{name} cannot name a taxon."
        )
    for taxon in corrections.taxa().values():
        if name.casefold() in (taxon.name.casefold(), taxon.display.casefold()):
            return taxon.name
    corrections.describe(plain_taxon(name))
    return name


@review.get("/review")
def groups() -> str:
    gallery = Gallery(g.database)
    unnamed = "label IS NULL AND rejected = '' AND coalesce(taxon, 'unknown') = 'unknown'"
    rows = gallery.grains(
        f"WHERE {unnamed} AND grain < ? ORDER BY grain DESC LIMIT ?",
        number_argument("before", 2**62),
        PAGE,
    )
    seen = [(grain, jpeg) for grain in rows if (jpeg := gallery.crop(grain))]
    with _heavy:
        backbone = Backbone(Logbook(g.database).site.mode)
        keys = [backbone.id.encode() + hashlib.sha256(jpeg).digest() for _, jpeg in seen]
        for key, (_, jpeg) in zip(keys, seen, strict=True):
            if key not in _embedded:
                _embedded[key] = backbone.embed_crops([decoded(jpeg)], 0)[0]
            _embedded.move_to_end(key)
        embeddings = np.array([_embedded[key] for key in keys])
        while len(_embedded) > 4 * PAGE:
            _embedded.popitem(last=False)
    sizes = np.array([max(r["x1"] - r["x0"], r["y1"] - r["y0"], 1) for r, _ in seen])
    found = [
        [seen[i][0] for i in group] for group in look_alikes(embeddings, backbone.origin, sizes)
    ]
    odd = [grain for group in found if len(group) < 3 for grain in group]
    return render_template(
        "review.html",
        groups=[group for group in found if len(group) >= 3],
        odd=odd,
        before=rows[-1]["grain"] if len(seen) == PAGE else None,
    )


@review.post("/label")
def label() -> dict[str, str]:
    naming = _body(_Naming)
    if not naming.grains:
        raise SettingError("Select some grains first.")
    name = _taxon_named(naming.label)
    count = Corrections(g.database).label(naming.grains, name)
    return {"message": f"{count} marked as {name}."}


@review.post("/undo")
def undo() -> dict[str, str]:
    count = Corrections(g.database).undo()
    return {"message": f"Undone for {count}." if count else "There is nothing to undo."}


@review.get("/teach")
def teaching() -> str:
    labelled = dict(
        map(
            tuple,
            g.database.rows(
                "SELECT label, count(*) FROM grains WHERE label IS NOT NULL GROUP BY label"
            ),
        )
    )
    notes = {
        key: g.database.note(key, kind)
        for key, kind in (("taught", Taught), ("reference", Reference), ("report", Any))
    }
    return render_template("teach.html", labelled=labelled, not_pollen=NOT_POLLEN, **notes)


@review.post("/teach")
def teach() -> dict[str, str]:
    with _heavy:
        report, few = teach_from_labels(g.database, replace="replace" in _body(dict[str, str]))
    g.database.set_note("report", report)
    left_out = f" Too few examples of {', '.join(few)}." if few else ""
    return {"message": f"Taught {len(report.examples)} taxa; the new pack is at work.{left_out}"}


@review.get("/taught.pack")
def taught_pack() -> Any:
    if not (taught := g.database.note("taught", Taught)):
        abort(404, "Nothing has been taught here yet.")
    return send_file(
        (g.database.folder / taught.file).absolute(),
        as_attachment=True,
        download_name="taught.pack",
    )


@review.post("/taxon")
def describe() -> dict[str, str]:
    said = _body(_Describing)
    nectar = {"nectar": True, "no nectar": False}.get(said.kind)
    taxon = Taxon(
        _taxon_named(said.name),
        said.display.strip(),
        said.group or None,
        nectar,
        said.kind != "not pollen",
    )
    Corrections(g.database).describe(taxon)
    return {"message": "Saved. Teach again to put it into the pack."}


@review.post("/reference")
def ask_for_reference() -> dict[str, str]:
    g.database.set_note("reference", Reference(_taxon_named(_body(_Naming).label)))
    return {"message": "The station is asked. Keep the plant away until it says so."}


@review.post("/reference/cancel")
def cancel_reference() -> dict[str, str]:
    g.database.set_note("reference", None)
    return {"message": "Cancelled."}
