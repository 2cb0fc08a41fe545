"""The variables that tell a rank its place, whatever started hangfuzz itself."""

import json

import pytest

from hangfuzz._launch import environment
from hangfuzz._rank import RankSpec
from hangfuzz._source.survey import survey

OUTER = {
    "RANK": "7",
    "WORLD_SIZE": "9",
    "NODE_RANK": "3",
    "TORCHELASTIC_USE_AGENT_STORE": "True",
    "SLURM_PROCID": "7",
    "SLURM_JOB_ID": "4242",
    "SLURM_NNODES": "3",
    "SLURMD_NODENAME": "gpu07",
    "OMPI_MCA_ess": "pmi",
    "PMIX_RANK": "7",
    "PMI_FD": "5",
}


def test_an_outer_launchers_variables_do_not_reach_the_ranks(cli):
    cli.environment.update(OUTER, SLURM_TMPDIR="/scratch/me", SLURM_CLUSTER_NAME="north")
    cli.write(
        "train.py",
        """
        import json, os, torch.distributed as dist
        rank, size = int(os.getenv("OMPI_COMM_WORLD_RANK", 0)), int(os.getenv("OMPI_COMM_WORLD_SIZE", 1))
        dist.init_process_group("gloo", "tcp://localhost:1234", rank=rank, world_size=size)
        if rank == 1 and os.environ["SLURM_CLUSTER_NAME"]:
            print(json.dumps(dict(os.environ)))
        """,
    )
    ending = cli("run", "train.py")
    ending.assert_ok()
    seen = json.loads(ending.out.splitlines()[0])
    assert {name: seen[name] for name in OUTER if name in seen} == {"RANK": "1", "WORLD_SIZE": "2"}
    assert (seen["SLURM_TMPDIR"], seen["SLURM_CLUSTER_NAME"]) == ("/scratch/me", "north")


@pytest.mark.parametrize(
    ("source", "given"),
    [
        ("os.environ['RANK']", set()),
        ("os.environ['SLURM_PROCID']", {"SLURM_PROCID"}),
        ("os.environ.get('SLURM_PROCID', 0)", {"SLURM_PROCID"}),
        ("os.environ['RANK'] = os.getenv('SLURM_PROCID', '0'); os.environ['RANK']", {"SLURM_PROCID"}),
        ("os.environ['RANK'], os.environ['SLURM_JOB_ID']", {"SLURM_PROCID"}),
        ("os.getenv('SLURM_JOB_ID', 'local')", set()),
        ("os.environ['OMPI_COMM_WORLD_LOCAL_RANK']", {"OMPI_COMM_WORLD_RANK"}),
        ("[os.getenv(name) for name in ('PMI_RANK', 'MV2_COMM_WORLD_RANK')]", {"PMI_RANK"}),
        ("os.getenv('SLURM_PROCID') or os.getenv('OMPI_COMM_WORLD_RANK')", {"SLURM_PROCID"}),
        ("os.getenv('RANK') or ('SLURM_PROCID' in os.environ and os.environ['SLURM_PROCID'])", set()),
    ],
)
def test_a_script_gets_the_variables_of_the_launcher_that_it_is_written_for(tmp_path, source, given):
    script = tmp_path / "train.py"
    script.write_text(source)
    spec = RankSpec(False, 5, 8, 1, 4, False, False, 0.0, (), -1, -1, -1)
    variables = environment.variables_for(spec, survey(str(script)))
    ranks = {name for name in ("SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_RANK") if name in variables}
    assert ranks == given
    assert {variables[name] for name in ("RANK", *ranks)} == {"5"}
