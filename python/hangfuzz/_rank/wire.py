"""All that a process says to the engine, one function for each verb. script/verbs.cpp is the other end.

A question waits for its answer, a notice leaves with the next question, and last words end the process.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn, ParamSpec, TypeAlias

from .rank import current
from .sites import Site

Fields = ParamSpec("Fields")
Question: TypeAlias = Callable[Fields, list[str]]
Notice: TypeAlias = Callable[Fields, None]
LastWords: TypeAlias = Callable[Fields, NoReturn]


def _question(verb: str) -> Question[...]:
    return lambda *fields: current().engine.ask(verb, *fields)


def _question_here(verb: str) -> Question[...]:
    """Its first field is the current line."""
    return lambda *fields: current().engine.ask(verb, here(), *fields)


def _notice(verb: str) -> Notice[...]:
    return lambda *fields: current().engine.channel().post(verb, *fields)


def _last_words(verb: str, *first: str) -> LastWords[...]:
    return lambda *fields: current().engine.leave(verb, *first, *fields)


# Calls. A stream is a device and a number, and a ticket is the two fields that `submit` answers.
join = _question_here("join")  # A group, as Proxy::join_group reads it.
split: Question[[int, int]] = _question_here("call.split")  # Group, colour.
submit = _question_here("submit")  # As Proxy::submit reads it.
wait = _question_here("call.wait")  # Stream, ticket.
block = _question_here("call.block")  # Ticket, op, patience.
poll = _question_here("call.poll")  # Ticket.
block_on_stream: Question[[int, int]] = _question_here("call.block_stream")
block_on_device: Question[[int]] = _question_here("call.block_device")
record_event: Question[[int, int]] = _question_here("call.record_event")  # Stream.
wait_event = _question_here("call.wait_event")  # Stream, ticket.
environment = _notice("environment")  # Names and values.
segment: Notice[[int, int]] = _notice("segment")  # Of the payload file: offset, size.
shape_only_payload: Notice[[int, str]] = _notice("parcel")  # Number, description.

# The store.
store_set: Question[[str, str]] = _question_here("store.set")
store_get: Question[[str]] = _question_here("store.get")
store_add: Question[[str, int]] = _question_here("store.add")
store_wait: Question[[str, float]] = _question_here("store.wait")  # Key, patience.
store_erase: Question[[str]] = _question_here("store.erase")
store_keys: Question[[str]] = _question_here("store.keys")  # Prefix.

# Time, and the order of the ranks.
sleep: Question[[float]] = _question_here("call.sleep")
elapse: Question[[float]] = _question_here("call.elapse")
race: Question[[]] = _question_here("call.race")
wait_for_ever: Question[[int]] = _question("call.stuck")  # Line.

# Variation. A visit has a line, a point, an offer and a digest of the contents.
vary = _question("vary")
visit = _notice("visit")
is_varied: Question[[]] = _question("varied")
retract: Notice[[str]] = _notice("retract")
first: Question[[str, str]] = _question_here("call.first")  # Key, value.
gather: Question[[str, str]] = _question_here("call.gather")

# Tests, as in trace/test_log.hpp.
test = _notice("test")  # Key, line, file, comparison, the operands' names, whether it ends a loop.
test_visit = _notice("test.visit")  # Key, number, outcome, passes, calls, period, origin, operands.
numbers_sent = _notice("test.sent")  # Passes, numbers.
read_the_host: Notice[[]] = _notice("test.host")
library_file: Notice[[str]] = _notice("test.file")

# Cutting.
step: Notice[[]] = _notice("step")
has_loader: Notice[[]] = _notice("epochs")
shortened: Notice[[str]] = _notice("shortened")
short_loop: Notice[[str, bool, bool]] = _notice("short_loop")  # Whether it is inner, and makes calls.
overrun: Question[[str, int]] = _question("overrun")  # Cause, steps.
failed_after_short_epoch: Notice[[]] = _notice("failed_after_short_epoch")
cut: Question[[str]] = _question_here("call.cut")
cut_unless_awaited: Question[[str]] = _question_here("call.cut_unless_awaited")

# Snapshots, and runs that rejoin the plain one.
step_end = _question("step.end")  # Digests of the branches and the parameters, then each changed counter.
offer_snapshot: Question[[]] = _question("snapshot.offer")
no_more_snapshots: Notice[[]] = _notice("snapshot.never")

# Restarts. A report is the clock, and the paths that were looked for.
before_pass = _question_here("job.step")  # Its number, whether a thread may be saving, a report.
may_kill_save: Question[[str]] = _question_here("job.saving")  # Its path.
kill_job: Question[[]] = _question_here("job.kill")
job_exit = _question("job.exit")  # Line, report.
refuse_restart = _question("job.refuse")  # Line, error, traceback, evidence.

# For the result.
describe_site = _notice("site")
note: Notice[[str]] = _notice("note")
doubt: Notice[[str]] = _notice("doubt")  # Makes the run inconclusive if it goes wrong.
warning: Notice[[int, str]] = _notice("warning")  # Line, summary.
worked: Notice[[str, int, int, float]] = _notice("worked")  # Call, members, a loop's line or -1, timeout.
lines = _notice("lines")  # For each watched one: file, number, what it holds, whether it ran.
replica: Notice[[str, int, int, int, int]] = _notice("replica")  # Name, digest, line, history, last calls.
contribution: Notice[[str, int, int, int]] = _notice("contribution")  # Op, line, digest, digest when sorted.
trained: Notice[[]] = _notice("trained")
untrained = _notice("untrained")  # What it built, and the tracebacks that it swallowed.
imported = _notice("imported")  # Modules for the warm parent to import.

# Endings.
leaving: Notice[[int, str, str]] = _notice("leaving")  # An injected error's line, summary and traceback.
fail: Question[[int, bool, str, str]] = _question("fail")  # The same, with whether ranks disagree second.
exit_at: Question[[int]] = _question("call.exit")
finish: LastWords[[]] = _last_words("finish")
trial_trains: LastWords[[]] = _last_words("trains")
no_launcher: LastWords[[]] = _last_words("no_launcher")
launcher_failed = _last_words("fail")  # File, line, error, traceback, evidence.
reject: LastWords[[str]] = _last_words("error", "input")  # Ends the command, since its input is bad.
out_of_memory: LastWords[[str]] = _last_words("error", "memory")
_give_up: LastWords[[str, str, int]] = _last_words("error", "unsupported")

# Out of turn, from a process that forks others.
SPAWN = "spawn"
SNAPSHOT_RESUMED = "snapshot.resumed"
SNAPSHOT_MISSED = "snapshot.missed"


def unsupported(cause: str, site: Site | None = None) -> NoReturn:
    """Ends the run as inconclusive."""
    engine, site = current().engine, site or current().sites.describe_stack()
    if not engine.is_connected:
        engine.page.report_gap(cause)
    engine.channel()
    engine.turns.await_turn()
    _give_up(cause, site.file, site.line)


def here() -> int:
    """The number by which the engine knows the current line of the user's."""
    sites = current().sites
    key = sites.stack_key()
    if key not in sites.numbers:
        sites.keep_stack()
        _add_site(key, sites.describe_stack())
    return sites.numbers[key]


def number_of(site: Site) -> int:
    if site not in current().sites.numbers:
        _add_site(site, site)
    return current().sites.numbers[site]


def _add_site(key: object, site: Site) -> None:
    engine, numbers = current().engine, current().sites.numbers
    engine.channel()  # In a forked child, the lock may be held for good.
    with engine.speaking:
        if key not in numbers:
            numbers[key] = len(numbers)
            describe_site(*site)
