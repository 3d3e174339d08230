"""The one R process of this Python process: started on first use, and again after a crash or Ctrl-C.

R is not thread-safe, swallows Ctrl-C, and changes the locale and signal handlers of the process that embeds it.
So rpy2 embeds it in a child process (`worker.py`), which threads take turns to use.
"""

import atexit
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import warnings
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import IO, cast

from metabostat.r.errors import INSTALL_R, RError, RUnavailableError, RWarning

_PACKAGE = Path(__file__).resolve().parents[1]
_SETTINGS = ("R_HOME", "R_LIBS", "R_LIBS_USER", "R_LIBS_SITE")
_GONE = (EOFError, BrokenPipeError, pickle.UnpicklingError)


def script_path(name: str = "") -> Path:
    """The path of one of the R scripts that come with metabostat or, with no name, of their folder.

    Returns:
        The path. R is not started.

    Examples:
        >>> import metabostat as ms
        >>> ms.r.script_path("crosscheck.R").is_file()
        True
    """
    checkout = _PACKAGE.parent / "r_scripts"
    return (_PACKAGE / "r_scripts" if (_PACKAGE / "r_scripts").is_dir() else checkout) / name


def settings() -> tuple[str | None, ...]:
    """The environment variables that choose R and its libraries. R restarts when they change."""
    return tuple(os.environ.get(name) for name in _SETTINGS)


def environment() -> dict[str, str]:
    """The environment for R. Unless R_HOME names another, R is that of this conda environment, activated or not."""
    variables = dict(os.environ)
    variables.pop("R_SESSION_INITIALIZED", None)  # set by reticulate, whose R is not ours
    own = Path(sys.prefix, "lib", "R")
    if not (own / "bin" / "R").exists():
        return variables
    home = variables.get("R_HOME")
    if not home:
        variables["R_HOME"] = str(own)
        variables["PATH"] = os.pathsep.join([str(Path(sys.prefix, "bin")), *os.get_exec_path()])
    elif Path(home).resolve() != own.resolve():
        # conda's compiled rpy2 is tied to conda's own library of R. In this mode it opens the one that is named.
        variables["RPY2_CFFI_MODE"] = "ABI"
        folders = [str(Path(home, "lib")), variables.get("LD_LIBRARY_PATH")]
        variables["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
    return variables


def _check_installed(variables: dict[str, str]) -> None:
    home = variables.get("R_HOME")
    if home and not Path(home, "library", "base").is_dir():
        raise RUnavailableError(f'R_HOME is "{home}", which holds no R. Unset it, or set it to what "R RHOME" prints.')
    if find_spec("rpy2") is None:
        raise RUnavailableError(f"This needs rpy2, the link to R, which is not installed. {INSTALL_R}")
    from rpy2.situation import get_r_home  # it starts no R, and also looks in the registry of Windows

    if not home and not get_r_home():
        raise RUnavailableError(f"This needs R, which was not found. {INSTALL_R}")


class _Process:
    """A running worker. Its own output goes to a file, which explains a crash."""

    def __init__(self) -> None:
        variables = environment()
        _check_installed(variables)
        self.settings = settings()
        self.scratch: str | None = None
        self.log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115  # closed by stop()
        command = [sys.executable, "-P", str(_PACKAGE / "r" / "worker.py"), str(script_path("bridge.R"))]
        pipe = subprocess.PIPE
        self.child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=self.log, env=variables)
        self.requests, self.replies = cast(IO[bytes], self.child.stdin), cast(IO[bytes], self.child.stdout)

    def wait_until_ready(self) -> None:
        try:
            self.scratch = self._receive()[1]
        except _GONE:
            raise RUnavailableError(f"R was found but does not start ({self._cause_of_end()}). {INSTALL_R}") from None
        self._take_log()

    def exchange(self, action: str, arguments: tuple) -> tuple:
        try:
            pickle.dump((os.getcwd(), action, arguments), self.requests)
            self.requests.flush()
            reply = self._receive()
        except _GONE:
            raise RError(f"R quit or crashed ({self._cause_of_end()}). The next call starts a new R.") from None
        if output := self._take_log():
            print(output, end="", file=sys.stderr)
        return reply

    def _receive(self) -> tuple:
        while (message := pickle.load(self.replies))[0] in ("stdout", "stderr"):
            print(message[1], end="", file=getattr(sys, message[0]))
        return message

    def _take_log(self) -> str:
        self.log.seek(0)
        text = self.log.read().decode(errors="replace")
        self.log.truncate(0)
        return text

    def _cause_of_end(self) -> str:
        status = self.child.wait()
        if status == -signal.SIGINT:
            raise KeyboardInterrupt from None
        cause = f"exit status {status}" if status >= 0 else signal.strsignal(-status)
        return ": ".join([str(cause), *self._take_log().strip().splitlines()[-1:]])

    def stop(self) -> None:
        self.child.kill()
        self.child.wait()
        for stream in (self.requests, self.replies, self.log):
            with suppress(BrokenPipeError):
                stream.close()
        if self.scratch:
            shutil.rmtree(self.scratch, ignore_errors=True)


_lock = threading.Lock()
_process: _Process | None = None


def request(action: str, arguments: tuple, doing: str) -> tuple:
    """Have bridge.R carry out an action on encoded arguments, and return the encoded value."""
    global _process
    with _lock:
        if _process is not None and (_process.settings != settings() or _process.child.poll() is not None):
            _stop()
        try:
            if _process is None:
                _process = _Process()
                _process.wait_until_ready()
            status, content, notes = _process.exchange(action, arguments)
        except BaseException:  # after Ctrl-C, R would still be busy, and its reply would answer the next request
            _stop()
            raise
    for note in notes:
        warnings.warn(f"R, {doing}: {note}", RWarning, stacklevel=5)
    if status == "interrupt":
        raise KeyboardInterrupt
    if status == "error":
        raise RError(f"R failed {doing}: {content}")
    return content


def is_running() -> bool:
    """Whether this process has started its R."""
    return _process is not None


def stop() -> None:
    """End R, once any running call has returned."""
    with _lock:
        _stop()


@atexit.register
def _stop() -> None:
    global _process
    process, _process = _process, None
    if process is not None:
        process.stop()


def _leave_to_parent() -> None:
    """A forked child gets an R of its own. Its copies of the pipes must not keep the parent's R alive."""
    global _lock, _process
    if _process is not None:
        with open(os.devnull, "r+b") as nothing:
            os.dup2(nothing.fileno(), _process.requests.fileno())
            os.dup2(nothing.fileno(), _process.replies.fileno())
        _inherited.append(_process)
    _lock, _process = threading.Lock(), None


_inherited: list[_Process] = []  # never finalised: a thread that did not survive the fork may hold the pipes' locks
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_leave_to_parent)
