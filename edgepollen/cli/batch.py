"""Many files through the models, in order, on as many cores as asked."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from pathlib import Path
from typing import Any, TypeVar

from edgepollen.errors import PictureError, SettingError
from edgepollen.records import Filter
from edgepollen.terminal.options import optics_from
from edgepollen.terminal.output import Failures, with_progress
from edgepollen.workflows.analyzer import Analyzer
from edgepollen.workflows.findings import Finding, Keep, analyzed, own_crops

Result = TypeVar("Result")


class Batch:
    """Set up from a command's options."""

    def __init__(self, options: dict[str, Any], failures: Failures | None = None) -> None:
        self._options, self._own = options, threading.local()
        self.optics = optics_from(options)
        self.lens = None
        if self.optics.mode == "hologram":
            from edgepollen.optics.hologram import hologram_lens

            self.lens = hologram_lens(self.optics)
        self._limits = Filter(
            **{k: options[k] for k in Filter.__struct_fields__ if options.get(k) is not None}
        )
        if self._limits.min_um >= self._limits.max_um:
            raise SettingError("--min-um must be less than --max-um")
        self.failures = failures or Failures(options["as_json"])
        self.model = self.analyzer.id

    @property
    def analyzer(self) -> Analyzer:
        """This thread's."""
        if not hasattr(self._own, "analyzer"):
            given = self._options.get
            self._own.analyzer = Analyzer(
                given("taxa"),
                given("detector"),
                mode=self.optics.mode,
                min_score=given("min_score"),
                limits=self._limits,
            )
        analyzer: Analyzer = self._own.analyzer
        return analyzer

    def finding(self, path: Path, keep: Keep = own_crops) -> Finding:
        """Analyse one file."""
        stack = bool(self._options.get("stack"))
        return analyzed(
            path, self.analyzer, self.optics.um_per_px, self.lens, stack=stack, keep=keep
        )

    def each(
        self, files: Sequence[Path], work: Callable[[Path], Result]
    ) -> Iterator[tuple[Path, Result]]:
        """`work` on each good file. Threads do, since LiteRT and OpenCV let go of the GIL."""
        jobs = self._options.get("jobs", 1) or os.cpu_count() or 1
        pending: deque[futures.Future[Result]] = deque()
        with futures.ThreadPoolExecutor(jobs) as pool:
            for number, path in enumerate(with_progress(files, len(files))):
                if jobs > 1:
                    pending += [
                        pool.submit(work, p)
                        for p in files[number + len(pending) : number + 2 * jobs]
                    ]
                try:
                    result = pending.popleft().result() if jobs > 1 else work(path)
                except PictureError as error:
                    self.failures.report(path, error)
                else:
                    yield path, result
