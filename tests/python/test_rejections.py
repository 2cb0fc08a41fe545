"""The simulated Gloo refuses what the real one does, with its error."""

import re
import shutil

from checkout import ROOT


def outcomes(ending):
    assert ending.status == 0, ending.out + ending.err
    return dict(re.findall(r"call ([\w ]+): (.*)", ending.out + ending.err))


def test_each_call_ends_as_on_real_gloo(cli):
    script = shutil.copy(ROOT / "tests/python/scripts/rejected_calls.py", cli.folder)
    simulated = outcomes(cli("run", "-n", 2, "--backend", "gloo", script))
    real = outcomes(cli("real", "-n", 2, "--backend", "gloo", script))
    assert len(real) >= 24
    # The real message may go on, or begin with the place in torch's source.
    differing = {
        name: (simulated[name], outcome)
        for name, outcome in real.items()
        if not all(part in outcome for part in simulated[name].split(": ", 1))
    }
    assert not differing
