"""The simulated group, back ends, work and stores, against the classes of the installed torch."""

import inspect
from pathlib import Path

import pytest
from pybind_signatures import overloads_of
from torch._C import _distributed_c10d as native

from hangfuzz._distributed import backend, c10d, group, imitation, store, work
from hangfuzz._rank import wire

SCRIPTS = Path(__file__).parent / "scripts"
PAIRS = [
    (group.ProcessGroup, native.ProcessGroup),
    (backend.Gloo, native.ProcessGroupGloo),
    (backend.Nccl, getattr(native, "ProcessGroupNCCL", native.Backend)),
    (work.Work, native.Work),
    (store.Store, native.Store),
    (store.TCPStore, native.TCPStore),
    (store.FileStore, native.FileStore),
]
each_class = pytest.mark.parametrize(("ours", "real"), PAIRS, ids=[ours.__name__ for ours, _ in PAIRS])
# These need no back end, or are made of methods that are simulated.
LEFT_TO_CPP = {
    "ProcessGroup": {"rank", "size", "bound_device_id", "boxed", "_id"},
    "Work": {"boxed"},
    "Store": {"set_timeout", "timeout", "barrier"},
}


def members(cls):
    return {name for name in dir(cls) if not name.startswith(("__", "_pybind11"))}


def assert_takes(function, real, name):
    overloads = overloads_of(real, name)
    assert overloads, name
    for parameters in overloads:
        for given in (parameters, [parameter for parameter in parameters if not parameter.has_default]):
            for may_be_named in (False, True):
                named = [each for each in given if each.keyword_only or (may_be_named and each.has_name)]
                arguments = [None] * (1 + len(given) - len(named))
                try:
                    inspect.signature(function).bind(*arguments, **{each.name: None for each in named})
                except TypeError as error:
                    pytest.fail(f"{real.__name__}.{name}{[each.name for each in given]}: {error}")


@each_class
def test_each_method_takes_what_the_real_one_takes(ours, real):
    """The collectives take any arguments here; every_overload.py calls them."""
    for name in members(real):
        if inspect.isfunction(getattr(ours, name)):
            assert_takes(getattr(ours, name), real, name)
    if real in (native.TCPStore, native.FileStore):
        assert_takes(ours.__init__, real, "__init__")
    if hasattr(real, "split_group"):
        assert_takes(c10d._split_group, real, "split_group")


@each_class
def test_nothing_is_missing_or_falls_through_to_cpp(ours, real):
    assert members(real) <= members(ours)
    for base in set(ours.__mro__) & set(real.__mro__):
        ahead = ours.__mro__[: ours.__mro__.index(base)]
        reached = members(base) & set(vars(base)) - {name for cls in ahead for name in vars(cls)}
        assert reached <= LEFT_TO_CPP.get(base.__name__, set())


def test_a_probe_gets_the_answer_of_the_real_class():
    assert members(backend.Gloo) == members(native.ProcessGroupGloo)
    assert not hasattr(backend.Gloo, "perform_nocolor_split")


class Inconclusive(BaseException):
    pass


def test_what_is_not_simulated_ends_the_run_with_its_name(monkeypatch):
    def unsupported(cause):
        raise Inconclusive(cause)

    monkeypatch.setattr(wire, "unsupported", unsupported)
    with pytest.raises(Inconclusive, match="^Work._get_duration is not simulated$"):
        work.Work([])._get_duration()
    with pytest.raises(Inconclusive, match="^ProcessGroup.abort is not simulated$"):
        group.ProcessGroup.abort(None)

    class Real:
        flag = property(lambda self: True)

    class Ours:
        def of_another_release(self): ...

    imitation.imitate(Ours, Real)
    assert hasattr(Ours(), "flag") and not hasattr(Ours(), "of_another_release")
    for use in (bool, int, str, lambda flag: flag == 1, lambda flag: flag.part):
        with pytest.raises(Inconclusive, match="^Real.flag is not simulated$"):
            use(Ours().flag)


def test_each_overload_gives_its_result(cli):
    cli.environment["PYTHONPATH"] = str(Path(inspect.getfile(overloads_of)).parent)
    ending = cli("run", SCRIPTS / "every_overload.py")
    ending.assert_ok()
    assert ending.out.count("checked every overload") == 2


LATE_BARRIER = """
    from datetime import timedelta
    if rank == 0: time.sleep({late})
    dist.group.WORLD.barrier(timeout=timedelta(seconds={limit})).wait()
    """


@pytest.mark.skipif(len(overloads_of(native.ProcessGroup, "barrier")) < 2, reason="it takes no timeout")
@pytest.mark.parametrize(
    ("late", "limit", "status", "message"),
    [
        pytest.param(100, 50, 1, "timed out after 50 s", marks=pytest.mark.long),
        (3600, 7200, 0, "ok: "),
    ],
)
def test_a_calls_own_timeout_is_not_taken_for_the_groups(cli, late, limit, status, message):
    cli.script(LATE_BARRIER.format(late=late, limit=limit))
    ending = cli("run", "--backend", "gloo", "train.py")
    assert (ending.status, message in ending.out + ending.err) == (status, True), ending.out + ending.err


def test_no_injected_delay_trips_a_calls_own_timeout(cli):
    cli.script("""
        import datetime
        work = dist.all_reduce(torch.ones(1), async_op=True)
        dist.monitored_barrier(timeout=datetime.timedelta(seconds=5))
        work.wait()
        """)
    cli("fuzz", "--backend", "gloo", "--runs", 8, "--vary", "slow", "train.py").assert_ok()


def test_lightnings_prepare_data_and_fabrics_rank_zero_first_are_clean(cli):
    ending = cli(
        "fuzz", "--runs", 4, "--no-vary", "signal", Path(__file__).parent / "libraries/rank_zero_first.py"
    )
    ending.assert_ok()
