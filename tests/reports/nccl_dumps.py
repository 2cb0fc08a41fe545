"""Flight Recorder dumps in NCCL's form.

No GPU made these. They are derived from PyTorch's source: the fields from FlightRecorderDetail.hpp, and the
names, numbering and batches from ProcessGroupNCCL.cpp and the reader in torch.distributed.flight_recorder.
"""

import json
import pickle
from functools import cache

START_NS = 1_700_000_000 * 10**9
TORCH = "/venv/lib/python3.11/site-packages/torch/"


@cache
def frame(name, filename, line):
    """One object for each distinct frame, as PyTorch's pickles have."""
    return {"name": name, "filename": filename, "line": line}


class Rank:
    def __init__(self, rank, world_size, *, start_ns=START_NS, recorder="nccl"):
        self.recorder = recorder
        self.rank = rank
        self.now = start_ns
        self.entries = []
        self.config = {}
        self.counters = {}
        self.join("0", range(world_size), "default_pg")

    def join(self, group, members, desc="undefined"):
        self.config[group] = {"name": group, "desc": desc, "ranks": str(list(members))}
        self.counters[group] = {"collective": 0, "p2p": 0, "op": 0}

    def call(self, op, size=16, *, group="0", **details):
        """A collective. `state` is "completed" unless given."""
        self.counters[group]["collective"] += 1
        self.record(op, size, group=group, **details)

    def transfer(self, *ops, group="0", state="completed", **details):
        """One send or recv, named as in "send 0->1", or a batch of them."""
        self.counters[group]["p2p"] += 1
        for op in ops:
            own_state = state if len(ops) == 1 else "scheduled"
            self.record(op, 16, group=group, state=own_state, is_p2p=True, **details)
        if len(ops) > 1:
            self.record("coalesced", None, group=group, state=state, is_p2p=True, **details)

    def record(
        self, op, size, *, group, state="completed", line=10, file="train.py", via="wrapper", **overrides
    ):
        self.now += 10**6
        counters = self.counters[group]
        counters["op"] += 1
        sizes = [] if size is None else [[size]]
        entry = {
            "frames": [
                frame("all_reduce", TORCH + "distributed/distributed_c10d.py", 3007),
                frame(via, TORCH + "distributed/c10d_logger.py", 83),
                frame("train", file, line),
                frame("<module>", file, 99),
            ],
            "record_id": len(self.entries),
            "pg_id": list(self.config).index(group),
            "process_group": (group, self.config[group]["desc"]),
            "thread_name": "python",
            "thread_id": "1",
            "collective_seq_id": counters["collective"],
            "p2p_seq_id": counters["p2p"],
            "op_id": counters["op"],
            "profiling_name": _profiling_name(self.recorder, op),
            "time_created_ns": self.now,
            "input_sizes": sizes,
            "input_dtypes": ["Float"] * len(sizes),
            "output_sizes": [list(shape) for shape in sizes],
            "output_dtypes": ["Float"] * len(sizes),
            "state": state,
            "time_discovered_started_ns": None if state == "scheduled" else self.now,
            "time_discovered_completed_ns": self.now if state == "completed" else None,
            "retired": state == "completed",
            "timeout_ms": 600_000,
            "is_p2p": False,
        }
        self.entries.append(entry | overrides)

    def dump(self, ring=2000):
        return {"version": "2.10", "pg_config": self.config, "pg_status": {}, "entries": self.entries[-ring:]}

    def write(self, folder, *, form="pickle", ring=2000):
        folder.mkdir(parents=True, exist_ok=True)
        dump = self.dump(ring)
        if form == "pickle":
            path = folder / f"comm_lib_trace_rank_{self.rank}"
            path.write_bytes(pickle.dumps(dump, protocol=2))
            return path
        dump["entries"] = [
            {key: 0 if value is None else value for key, value in entry.items() if key != "frames"}
            for entry in dump["entries"]
        ]
        path = folder / f"rank_{self.rank}.json"
        path.write_text(json.dumps(dump | {"comm_lib_version": "2.28.9"}, sort_keys=True))
        return path


@cache
def _profiling_name(recorder, op):
    return f"{recorder}:{op}"


def job(world_size, steps=5, **options):
    """Ranks that have finished `steps` all-reduces together."""
    ranks = [Rank(rank, world_size, **options) for rank in range(world_size)]
    for rank in ranks:
        for _ in range(steps):
            rank.call("all_reduce")
    return ranks


def disagreeing_job(world_size, steps=5, *, file="train.py", **options):
    """The last rank calls a barrier at line 21 where the others all-reduce at line 20."""
    ranks = job(world_size, steps, **options)
    for rank in ranks[:-1]:
        rank.call("all_reduce", state="scheduled", line=20, file=file)
    ranks[-1].call("all_reduce_barrier", 1, state="scheduled", line=21, file=file)
    return ranks


def write(ranks, folder, **options):
    return [rank.write(folder, **options) for rank in ranks]
