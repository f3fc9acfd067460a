"""Downloading and uploading a station's pack and its backup."""

import tempfile
from datetime import date
from typing import Any

from flask import Blueprint, abort, render_template, send_file

from edgepollen.errors import SettingError
from edgepollen.storage.backup import restore_backup, write_backup
from edgepollen.taxa.namer import pack_path
from edgepollen.workflows.packs import pack_in_use
from edgepollen.workflows.receiving import receive_pack

from .corrections import body_of
from .pages import current_store
from .uploads import Upload, uploaded

keeping = Blueprint("keeping", __name__)


@keeping.before_request
def _only_on_a_station() -> None:
    if not current_store().site.name:
        abort(404, "Only a station has this page.")


@keeping.get("/backup")
def page() -> str:
    store = current_store()
    return render_template("backup.html", in_use=pack_in_use(store, store.site.pack))


@keeping.get("/in-use.pack")
def download_pack() -> Any:
    store = current_store()
    if not (pack := pack_in_use(store, store.site.pack).pack):
        abort(404, "No pack is in use.")
    return send_file(pack_path(pack).absolute(), as_attachment=True)


@keeping.post("/pack")
def upload_pack() -> dict[str, str]:
    said = body_of(Upload)
    with uploaded(said.upload) as file:
        return {"message": receive_pack(current_store(), file, said.name)}


@keeping.get("/backup.zip")
def download_backup() -> Any:
    store = current_store()
    file = tempfile.TemporaryFile(dir=store.folder)  # noqa: SIM115  (the response closes it)
    try:
        write_backup(store, file)
    except OSError as error:
        raise SettingError(f"The backup could not be made: {error.strerror}.") from None
    file.seek(0)
    return send_file(file, as_attachment=True, download_name=f"edgepollen-{date.today()}.zip")


@keeping.post("/backup")
def upload_backup() -> dict[str, str]:
    with uploaded(body_of(Upload).upload) as file:
        before = restore_backup(current_store(), file)
    return {"message": f"Restored. The state folder keeps the old data in {before.name}."}
