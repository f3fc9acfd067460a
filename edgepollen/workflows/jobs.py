"""The dashboard's long tasks. Each runs in a process of its own, which gives its memory back."""

import fcntl
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Literal, TypeVar

import msgspec

from edgepollen.errors import EdgepollenError, SettingError
from edgepollen.storage.state import Key
from edgepollen.storage.store import Store
from edgepollen.taxa.namer import is_classifier, pack_path
from edgepollen.taxa.pack import listed_examples

from .batch import Strict
from .from_counts import CountsReport, teach_from_counts
from .packs import pack_in_use
from .reclassify import Plan, apply_reclassifying, plan_reclassifying, undo_reclassifying

Item = TypeVar("Item")
Task = Literal["learn", "plan", "apply", "undo"]

COUNTS_FOLDER = "counts"  # in the state folder: the uploaded table
LEARNED_PACK = "counts/learned.pack"  # which awaits a look
_REPORTING_S = 2  # from one note of progress to the next


class Job(msgspec.Struct, frozen=True):
    """The last one that was started. It has ended once it has a result or an error."""

    task: Task
    counts: str = ""  # the table's file name
    percent: int | None = None
    result: str = ""
    error: str = ""


LEARNED = Key("learned", CountsReport)
PLAN = Key("plan", Plan)
_JOB = Key("job", Job)


def _lock(store: Store) -> IO[str] | None:
    """It is held for as long as the file is open in any process. None while a job runs."""
    file = (store.folder / "job.lock").open("a")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


def last_job(store: Store) -> Job | None:
    """It has no result while its process lives. One that was killed has that for its error."""
    if not (job := store.state.get(_JOB)):
        return None
    if not (lock := _lock(store)):
        return msgspec.structs.replace(job, result="", error="")
    with lock:
        job = store.state.get(_JOB) or job  # it may have ended just now
    if job.result or job.error:
        return job
    return msgspec.structs.replace(job, error="It was interrupted; start it again.")


def start_job(store: Store, task: Task, table: Path | None = None, name: str = "") -> None:
    """To learn, give the `table` of counts, which is moved, and its `name` for messages."""
    if not (lock := _lock(store)):
        raise SettingError("Wait until the task at work has ended.")
    with lock:
        name = Path(name).name.lstrip(".").encode(errors="ignore")[-100:].decode(errors="ignore")
        name = "".join(filter(str.isprintable, name)) or "counts.csv"
        if table:
            (folder := store.folder / COUNTS_FOLDER).mkdir(exist_ok=True)
            store.state.set(LEARNED, None)
            for earlier in folder.iterdir():
                earlier.unlink()
            table.replace(folder / name)
        store.state.set(_JOB, Job(task, name))
        command = [sys.executable, "-P", "-m", __name__, str(store.folder.absolute())]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[lock.fileno()])
    threading.Thread(target=process.wait, daemon=True).start()


class _Progress(Strict):
    def __init__(self, store: Store, job: Job) -> None:
        self._store, self._job = store, job

    def progress(self, items: Iterable[Item], total: int) -> Iterator[Item]:
        noted = time.monotonic()
        for done, item in enumerate(items):
            if time.monotonic() - noted > _REPORTING_S:
                noted, percent = time.monotonic(), 100 * done // total
                self._store.state.set(_JOB, msgspec.structs.replace(self._job, percent=percent))
            yield item


def _do(store: Store, job: Job) -> str:
    pack = pack_in_use(store, store.site.pack).pack
    if job.task == "learn":
        extends = pack and not is_classifier(path := pack_path(pack)) and listed_examples(path)
        table, out = store.folder / COUNTS_FOLDER / job.counts, store.folder / LEARNED_PACK
        bases = [str(pack)] if extends else []
        store.state.set(
            LEARNED, teach_from_counts(store.folder, table, out, extend=bases, overwrite=True)
        )
        return "Learned. Look the grains over."
    plan = store.state.get(PLAN)
    if job.task == "plan" and pack:
        store.state.set(PLAN, plan_reclassifying(store, pack, _Progress(store, job)))
        return "This is what would change."
    if job.task == "apply" and plan:
        frames = apply_reclassifying(store, plan)
        store.state.set(PLAN, None)
        return f"The grains of {frames} frames have their new names."
    if job.task == "undo":
        store.state.set(PLAN, None)
        return f"The grains of {undo_reclassifying(store)} frames have their earlier names."
    raise SettingError("Put a pack to work first, and let it show the change.")


def _work(folder: Path) -> None:
    with Store(folder, create=False) as store:
        if job := store.state.get(_JOB):
            try:
                job = Job(job.task, result=_do(store, job))
            except (EdgepollenError, OSError) as error:
                job = Job(job.task, error=str(error).replace(f"{folder / COUNTS_FOLDER}/", ""))
            store.state.set(_JOB, job)


if __name__ == "__main__":
    _work(Path(sys.argv[1]))
