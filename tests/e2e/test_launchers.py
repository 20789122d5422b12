"""Ranks under each launcher. Slurm, MPI and DeepSpeed are played by the variables that their manuals list."""

import pytest

from harness import LEAK, PROGRAMS, free_port


def srun(task, tasks):
    return {"SLURM_PROCID": task, "SLURM_NTASKS": tasks, "SLURM_STEP_NUM_TASKS": tasks, "SLURM_STEP_ID": 0}


def ranks_and_roles(entries):
    return sorted((entry["rank"], entry["role"]) for entry in entries)


@pytest.mark.parametrize(
    ("variables", "rank"),
    [
        (srun(2, 4), 2),
        (srun(0, 1), None),
        ({"SLURM_PROCID": 0, "SLURM_NTASKS": 4}, None),
        ({"OMPI_COMM_WORLD_RANK": 3, "OMPI_COMM_WORLD_SIZE": 4, **srun(1, 2)}, 3),
        ({"PMI_RANK": 1, "PMI_SIZE": 4}, 1),
        ({"RANK": 3, "WORLD_SIZE": 4, "LOCAL_RANK": 1, "CROSS_RANK": 1, **srun(1, 2)}, 3),
    ],
    ids=["srun", "one task", "sbatch alone", "Open MPI in Slurm", "MPICH", "DeepSpeed in Slurm"],
)
def test_rank_from_the_environment(stanch, variables, rank):
    stanch.environment.update({name: str(value) for name, value in variables.items()})
    result = stanch.run_source(LEAK)
    assert [process["rank"] for process in result.only("growth")["processes"]] == [rank]
    assert result.notes.get("missing-ranks", "").startswith("of 4 ranks") == (rank is not None)


def test_task_that_starts_ranks_is_none_itself(stanch):
    stanch.environment.update({name: str(value) for name, value in srun(1, 2).items()})
    launcher = f"""
        import os, subprocess, sys
        for rank in "12":
            subprocess.run([sys.executable, "-c", {LEAK!r}], env={{**os.environ, "RANK": rank, "WORLD_SIZE": "3"}})
    """
    assert ranks_and_roles(stanch.run_source(launcher).only("growth")["processes"]) == [(1, "main"), (2, "main")]


@pytest.mark.exhaustive
@pytest.mark.parametrize("launcher", ["accelerate", "lightning"])
def test_real_launcher(stanch, launcher):
    port = str(free_port())
    stanch.environment.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=port)
    if launcher == "lightning":
        result = stanch.run(PROGRAMS / "lightning_ranks.py")
    else:
        options = ["--multi_gpu", "--num_processes=2", "--main_process_port", port]
        result = stanch.run("-m", "accelerate.commands.launch", *options, PROGRAMS / "ranks.py", "ddp", "1")
    assert ranks_and_roles(result.report["processes"]) == [(0, "main"), (1, "main")]
    assert ranks_and_roles(result.only("growth")["processes"]) == [(1, "main")]
