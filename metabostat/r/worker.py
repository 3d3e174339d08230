"""The process in which R runs, and the only importer of rpy2. `session.py` starts this file as a script.

It reads pickled requests on standard input and writes pickled replies on standard output. It imports nothing from
metabostat, so that it starts quickly.
"""

import os
import pickle
import queue
import shutil
import signal
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import IO


class Engine:
    """An embedded R that has run bridge.R, and the translation of nodes for it."""

    def __init__(self, bridge: str, replies: IO[bytes]) -> None:
        from rpy2 import rinterface
        from rpy2.rinterface_lib import callbacks, embedded, openrlib

        self.r, self.library, self.replies = rinterface, openrlib, replies
        embedded.set_initoptions(("metabostat", "--quiet", "--no-save", "--no-restore"))  # type: ignore[arg-type, unused-ignore]
        rinterface.initr(interactive=False)
        callbacks.consolewrite_print = lambda s: self.send("stdout", s)
        callbacks.consolewrite_warnerror = lambda s: self.send("stderr", s)
        callbacks.cleanup = lambda saveact, status, runlast: os._exit(status)
        base = rinterface.baseenv
        scope = base["new.env"](parent=base["parent.env"](rinterface.globalenv))
        base["sys.source"](bridge, envir=scope)
        self.serve = scope["serve"]
        self.scratch = base["tempdir"]()[0]

    def send(self, *message: object) -> None:
        pickle.dump(message, self.replies)
        self.replies.flush()

    def answer(self, action: str, arguments: tuple) -> None:
        status, content, warnings = self.serve(action, self.to_r(arguments))
        self.send(status[0], self.from_r(content) if status[0] == "value" else " ".join(content), list(warnings))

    def to_r(self, node: tuple) -> object:
        kind, data, attributes = node
        if kind == "list":
            data = self.r.ListSexpVector([self.to_r(item) for item in data])
        elif kind == "character":
            data = self.r.StrSexpVector([self.r.NA_Character if text is None else text for text in data])
        else:
            data = self.r.ByteSexpVector.from_memoryview(memoryview(data)) if data else self.r.ByteSexpVector([])
        values = self.r.ListSexpVector([self.to_r(value) for value in attributes.values()])
        return self.r.ListSexpVector(
            [self.r.StrSexpVector([kind]), data, self.r.StrSexpVector(list(attributes)), values]
        )

    def from_r(self, node: Iterable) -> tuple:
        (kind,), data, names, values = node
        if kind == "list":
            data = [self.from_r(item) for item in data]
        elif kind == "character":
            data = [text if isinstance(text, str) else None for text in data]
        else:
            data = self.library.ffi.buffer(self.library.rlib.RAW(data.__sexp__._cdata), len(data))[:]
        return kind, data, {name: self.from_r(value) for name, value in zip(names, values, strict=True)}


def _listen(requests: IO[bytes], inbox: queue.SimpleQueue, scratch: str) -> None:
    """Pass requests on, and end this process, however busy R is, once Python has gone."""
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            inbox.put(pickle.load(requests))
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


def main() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    when_busy = signal.SIG_IGN if signal.getsignal(signal.SIGINT) == signal.SIG_IGN else signal.SIG_DFL
    signal.signal(signal.SIGINT, when_busy)
    engine = Engine(sys.argv[1], replies)
    inbox: queue.SimpleQueue = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, inbox, engine.scratch), daemon=True).start()
    engine.send("ready", engine.scratch)
    while True:
        # A terminal or notebook sends Ctrl-C here too. It ends a running job, whichever thread asked for it.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        folder, action, arguments = inbox.get()
        signal.signal(signal.SIGINT, when_busy)
        os.chdir(folder)
        engine.answer(action, arguments)


if __name__ == "__main__":
    main()
