"""The `assert_no_findings` fixture, and the option that sets its budget for a whole session."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pytest

from . import testing


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--hangfuzz-runs", type=int, metavar="N", help="runs for each assert_no_findings")


@pytest.fixture
def assert_no_findings(pytestconfig: pytest.Config) -> Callable[..., None]:
    """`hangfuzz.assert_no_findings`, with the budget of --hangfuzz-runs if that is given."""

    def check(*arguments: Any, **options: Any) -> None:
        __tracebackhide__ = True
        options["runs"] = pytestconfig.getoption("--hangfuzz-runs") or options.get("runs")
        testing.assert_no_findings(*arguments, **options)

    return check
