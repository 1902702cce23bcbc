"""Tells a forked child from its parent."""

import os

ProcessId = tuple[int, int]

_forks = 0


def _count_fork() -> None:
    global _forks
    _forks += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_count_fork)


def current() -> ProcessId:
    """The pid shows a fork that C code made. The count shows a descendant that was given a dead ancestor's pid."""
    return os.getpid(), _forks
