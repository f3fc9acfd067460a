"""The page that teaches from a trap's counts, and names the stored grains again."""

from collections import defaultdict
from typing import Any

from flask import Blueprint, Response, abort, render_template

from edgepollen.errors import SettingError
from edgepollen.storage.reclassification import applied_pack
from edgepollen.taxa.pack import example_jpegs, listed_examples
from edgepollen.workflows.from_counts import for_a_look
from edgepollen.workflows.jobs import LEARNED, LEARNED_PACK, PLAN, Task, last_job, start_job
from edgepollen.workflows.packs import pack_in_use
from edgepollen.workflows.receiving import receive_pack

from .corrections import body_of
from .pages import current_store
from .uploads import Upload, uploaded

counts = Blueprint("counts", __name__)


@counts.get("/counts")
def page() -> str:
    store, numbers = current_store(), defaultdict(list)
    job, report = last_job(store), store.state.get(LEARNED)
    if not (path := store.folder / LEARNED_PACK).exists():  # a backup does not hold it
        report = None
    for number, example in enumerate(listed_examples(path) if report else ()):
        numbers[example.taxon].append(number)
    return render_template(
        "counts.html",
        job=job,
        busy=bool(job and not (job.result or job.error)),
        report=report,
        version=path.stat().st_mtime_ns if report else 0,
        galleries={key: for_a_look(own) for key, own in numbers.items()},
        in_use=pack_in_use(store, store.site.pack),
        plan=store.state.get(PLAN),
        can_undo=bool(applied_pack(store.database)),
    )


@counts.get("/counts/<int:number>.jpg")
def example(number: int) -> Response:
    jpeg = example_jpegs(current_store().folder / LEARNED_PACK, [number])[0]
    return Response(jpeg, mimetype="image/jpeg")


@counts.post("/counts")
def learn() -> dict[str, str]:
    if not current_store().site.name:
        abort(404, "Only a station learns from a trap's counts.")
    said = body_of(Upload)
    with uploaded(said.upload) as file:
        start_job(current_store(), "learn", file, said.name)
    return {"message": "Learning. The station goes on measuring."}


@counts.post("/counts/use")
def use() -> dict[str, str]:
    store = current_store()
    if not store.state.get(LEARNED):
        raise SettingError("Upload a trap's counts first.")
    receive_pack(store, store.folder / LEARNED_PACK, "the pack from a trap's counts")
    store.state.set(LEARNED, None)
    store.state.set(PLAN, None)
    return {"message": "It works from the next cycle on. You can now name the stored grains again."}


@counts.post("/reclassify/<any(plan, apply, undo):task>")
def reclassify(task: Task) -> dict[str, Any]:
    start_job(current_store(), task)
    return {"message": "Started. You may leave this page."}
