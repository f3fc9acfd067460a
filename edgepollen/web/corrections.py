"""The requests that correct grains, boxes and taxa. Each browser has its own undo."""

import secrets
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from flask import Blueprint, Response, abort, request

from edgepollen.records import Taxon
from edgepollen.workflows.editor import Done, Editor

from .pages import current_store

Body = TypeVar("Body")
Label = Annotated[str, msgspec.Meta(max_length=100, pattern=r"^[^\x00-\x1f]*$")]
Number = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]
Place = Annotated[float, msgspec.Meta(ge=-1e9, le=1e9)]
corrections = Blueprint("corrections", __name__)
_AUTHOR = "edgepollen-author"
_COOKIE_S = 400 * 86400  # the longest that browsers allow


class Naming(msgspec.Struct):
    """Some grains, a name, or both."""

    label: Label = ""
    grains: Annotated[list[Number], msgspec.Meta(max_length=5000)] = []


class _Adding(msgspec.Struct):
    frame: Number
    x: Place
    y: Place
    label: Label = ""
    plane: Number = 0


class _Moving(msgspec.Struct):
    grain: Number
    box: tuple[Place, Place, Place, Place]
    plane: Number | None = None


class _Describing(msgspec.Struct):
    name: Label
    new: Label = ""
    display: Label = ""
    group: Literal["", "tree", "grass", "weed"] = ""
    kind: Literal["", "nectar", "no nectar", "not pollen"] = ""


def body_of(kind: type[Body]) -> Body:
    """The request's JSON."""
    try:
        return msgspec.json.decode(request.get_data(), type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        abort(400, str(error))


def _author() -> str:
    return request.cookies.get(_AUTHOR, "")[:32]


@corrections.after_app_request
def _tell_browsers_apart(response: Response) -> Response:
    is_page = response.mimetype == "text/html" and "text/html" in request.headers.get("Accept", "")
    if is_page and not _author():
        response.set_cookie(_AUTHOR, secrets.token_hex(8), _COOKIE_S, httponly=True, samesite="Lax")
    return response


@corrections.app_template_global()
def next_steps() -> dict[str, str | None]:
    """What this browser can undo and redo."""
    undo, redo = current_store().corrections.next_steps(_author()) if _author() else (None, None)
    return {"undo": undo, "redo": redo}


def _editor() -> Editor:
    return Editor(current_store(), _author(), write_files=False)


def _answer(done: Done) -> dict[str, Any]:
    taxa = [taxon.display or name for name, taxon in current_store().taxa.all().items()]
    return {"message": done.message, "grains": done.grains[:5000], "taxa": taxa} | next_steps()


@corrections.post("/label")
def label() -> dict[str, Any]:
    naming = body_of(Naming)
    return _answer(_editor().name(naming.grains, naming.label))


@corrections.post("/<any(confirm, unname, delete):action>")
def change(action: str) -> dict[str, Any]:
    return _answer(getattr(_editor(), action)(body_of(Naming).grains))


@corrections.post("/add")
def add() -> dict[str, Any]:
    at = body_of(_Adding)
    return _answer(_editor().add_at(at.frame, at.x, at.y, at.label, at.plane))


@corrections.post("/move")
def move() -> dict[str, Any]:
    moving = body_of(_Moving)
    return _answer(_editor().move(moving.grain, moving.box, moving.plane))


@corrections.post("/undo")
def undo() -> dict[str, Any]:
    return _answer(_editor().undo())


@corrections.post("/redo")
def redo() -> dict[str, Any]:
    return _answer(_editor().redo())


@corrections.post("/taxon")
def describe() -> dict[str, Any]:
    said, editor = body_of(_Describing), _editor()
    facts = said.display.strip(), said.group or None
    nectar = {"nectar": True, "no nectar": False}.get(said.kind)
    with editor.step():
        name = editor.taxon(said.name)
        done = editor.describe(Taxon(name, *facts, nectar, said.kind != "not pollen"))
    return _answer(done)


@corrections.post("/taxon/rename")
def rename() -> dict[str, Any]:
    said = body_of(_Describing)
    return _answer(_editor().rename_taxon(said.name, said.new))


@corrections.post("/taxon/delete")
def delete_taxon() -> dict[str, Any]:
    return _answer(_editor().delete_taxon(body_of(_Describing).name))
