"""Threads, and the ways of waiting for one."""

from .registry import Hook

START = Hook("threading:Thread.start", "snapshots and restarts")
SUBMIT = Hook("concurrent.futures:ThreadPoolExecutor.submit", "noticing work for a background thread")
RUN = Hook("threading:Thread._bootstrap_inner", "showing simulated GPUs to threads")
WAITS = [
    Hook(name, "giving a background thread's calls their turn")
    for name in """threading:Thread.join concurrent.futures:Future.result concurrent.futures:Future.exception
    concurrent.futures:wait""".split()
]
