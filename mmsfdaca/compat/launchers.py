"""What a launcher tells each of its processes, which can be read before they have met."""

import os

RANKS = dict(pytorch='RANK', slurm='SLURM_PROCID', mpi='OMPI_COMM_WORLD_RANK')


def is_first_process(launcher: str) -> bool:
    """Of a launcher's processes, the first checks, writes and shows for all."""
    return os.environ.get(RANKS.get(launcher, ''), '0') == '0'
