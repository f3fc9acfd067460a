"""Keeps a results folder's files up with the corrections, without making a page wait for it."""

import logging
import threading
import time
from pathlib import Path

from flask import Flask, Response, g, request

from edgepollen.errors import EdgepollenError
from edgepollen.storage.store import Store
from edgepollen.workflows.folder import is_quick, is_stale, refresh_folder

WRITER = "files"  # the thread's name
_QUIET_S = 0.3  # after a request, since a page's next one follows at once
log = logging.getLogger(__name__)


class FileWriter:
    """Small files are written before the answer. Large ones get a thread, which gives way."""

    def __init__(self, app: Flask, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._writing = False
        self._requests: set[int] = set()  # the threads that are answering one
        self._last_request = 0.0
        self._looked = False  # for what an earlier server left unwritten
        app.before_request(self._begin)
        app.after_request(self._follow)
        app.teardown_request(self._end)

    def _begin(self) -> None:
        self._requests.add(threading.get_ident())

    def _end(self, _error: object) -> None:
        self._last_request = time.monotonic()
        self._requests.discard(threading.get_ident())

    def _pause(self) -> None:
        while self._requests or time.monotonic() < self._last_request + _QUIET_S:
            time.sleep(_QUIET_S / 3)

    def _follow(self, response: Response) -> Response:
        if "store" not in g or (self._looked and request.method != "POST"):
            return response
        with self._lock:
            self._looked = True
            if not self._writing and is_stale(g.store):
                if is_quick(g.store):
                    self._written(g.store, pausing=False)
                else:
                    self._writing = True
                    # No daemon, so that it ends its work when the server is stopped.
                    threading.Thread(target=self._write, name=WRITER, daemon=False).start()
        return response

    def _written(self, store: Store, *, pausing: bool) -> bool:
        try:
            refresh_folder(store, pause=self._pause if pausing else lambda: None)
        except (EdgepollenError, OSError) as error:
            log.error("the corrections are stored, but not in the folder's files: %s", error)
            return False
        return True

    def _write(self) -> None:
        with Store(self._folder, create=False) as store:
            more = True
            while more:
                self._pause()
                written = self._written(store, pausing=True)
                with self._lock:
                    self._writing = more = written and is_stale(store)
