"""Starts a real node for your tests.

@pytest.fixture
def client():
    with tenure.testing.Node() as node, tenure.Client(node.endpoint, environ={}) as client:
        yield client
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ._client import Client
from ._errors import InvalidError, UnavailableError
from ._io import process
from ._io.config import FilePath

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["Node"]

START_LIMIT = 30.0


class Node:
    """A `tenure serve` on a free loopback port, with a data directory that lasts as long as it does.

    `binary` is the tenure command. The default is TENURE_BINARY, or else the one on PATH. `flags` go to `serve`.
    """

    def __init__(self, *flags: str, binary: FilePath | None = None) -> None:
        wanted = os.fspath(binary or os.environ.get("TENURE_BINARY", "").strip() or "tenure")
        if not (found := shutil.which(wanted)):
            raise InvalidError(f"there is no command {wanted!r}: put tenure on PATH, or give its path as TENURE_BINARY")
        self._binary = os.path.abspath(found)
        # A developer's own settings must not lead a test to a real cluster.
        self._environ = {name: value for name, value in os.environ.items() if not name.startswith("TENURE_")}
        self._folder = Path(tempfile.mkdtemp(prefix="tenure-"))
        with (self._folder / "log").open("wb") as log:
            self._process = subprocess.Popen(
                [self._binary, "serve", "--data", self._folder / "data", "--listen", "127.0.0.1:0", *flags],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self._environ,
            )
        self._end = weakref.finalize(self, _end, self._process, self._folder, process.current())
        try:
            self.endpoint = self._await_endpoint()
            """The node's host:port."""
            with Client(self.endpoint, environ={}) as client:
                client.get("ready")
        except BaseException:
            self.close()
            raise

    def _await_endpoint(self) -> str:
        deadline = time.monotonic() + START_LIMIT
        while self._process.poll() is None and time.monotonic() < deadline:
            if listening := re.search(r"msg=listening .*endpoint=(\S+)\s", self.log()):
                return listening[1]
            time.sleep(0.005)
        raise UnavailableError(f"the node did not start: {self.log().strip()}")

    def log(self) -> str:
        """Returns all that the node has printed."""
        return (self._folder / "log").read_text("utf-8", "replace")

    def revoke(self, name: str, token: int, *, force: bool = False) -> None:
        """Makes a lease's holder lose it at its next renewal. `force` also frees the name at once."""
        flags = ["--endpoints", self.endpoint, "--reason", "a test", *(["--force"] if force else [])]
        command = [self._binary, "revoke", *flags, "--", name, str(token)]
        done = subprocess.run(command, env=self._environ, capture_output=True, text=True, check=False)
        if done.returncode:
            raise InvalidError(done.stderr.strip())

    @contextlib.contextmanager
    def outage(self) -> Iterator[None]:
        """Freezes the node for the length of a `with` block. Windows cannot."""
        self._process.send_signal(signal.SIGSTOP)
        try:
            os.waitpid(self._process.pid, os.WUNTRACED)
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def close(self) -> None:
        """Ends the node and removes its data. It is called for you when the interpreter exits."""
        self._end()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _end(node: subprocess.Popen[bytes], folder: Path, owner: process.ProcessId) -> None:
    if process.current() == owner:  # A forked child's exit must leave its parent's node alone.
        node.kill()
        node.wait()
        shutil.rmtree(folder)
