"""LiteRT announces XNNPACK on standard error, once a process, and has no switch for that."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator

_lock, _greeted = threading.Lock(), threading.Event()


@contextlib.contextmanager
def without_greeting() -> Iterator[None]:
    """Around the making of an interpreter. All else that is written meanwhile still comes out."""
    with _lock:
        if _greeted.is_set() or sys.__stderr__ is None:
            yield
            return
        own, (reading, writing) = os.dup(2), os.pipe()
        for end in (reading, writing):
            os.set_blocking(end, False)
        os.dup2(writing, 2)
        try:
            yield
        finally:
            os.dup2(own, 2)
            os.close(writing)
            with open(reading, "rb") as pipe, open(own, "wb") as errors:
                for line in (pipe.read() or b"").splitlines(keepends=True):
                    if line.startswith(b"INFO: Created TensorFlow Lite"):
                        _greeted.set()
                    else:
                        errors.write(line)
