"""Starting processes, and signals."""

from .registry import Hook

_SPAWNING = "scripts that start their own ranks"

SPAWN = Hook("torch.multiprocessing.spawn:start_processes", _SPAWNING, also_in=("torch.multiprocessing",))
START = Hook("multiprocessing.process:BaseProcess.start", _SPAWNING)
JOIN = Hook("multiprocessing.process:BaseProcess.join", _SPAWNING)
POPEN = Hook("subprocess:Popen.__init__", "making an upload only once")
SYSTEM = Hook("os:system", "making an upload only once")
GET_PID = Hook("os:getpid", "snapshots")
SET_SIGNAL_HANDLER = Hook("signal:signal", "varying signals")
LAUNCH = Hook("torch.distributed.launcher.api:elastic_launch.__call__", "launch lines", lazy=True)

_WAITS = "ranks that wait for each other through multiprocessing"
NEW_SEMAPHORE = Hook("multiprocessing.synchronize:SemLock._make_methods", _WAITS, optional=True)
NEW_CONNECTION = Hook("multiprocessing.connection:Connection.__init__", _WAITS, optional=True)
RECEIVE = Hook("multiprocessing.connection:Connection._recv_bytes", _WAITS, optional=True)
POLL = Hook("multiprocessing.connection:Connection._poll", _WAITS, optional=True)
