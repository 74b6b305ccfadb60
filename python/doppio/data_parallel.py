"""Training in several processes that mpirun has started, each on its own part of every batch.

A process that was started otherwise is rank 0 of 1.
"""

from __future__ import annotations

from doppio import _native
from doppio._graph.net import Net

__all__ = ["make_data_parallel", "rank", "rank_count"]


def rank() -> int:
    """The first call, of this or of `rank_count`, waits for all ranks to make one."""
    return _native.rank()


def rank_count() -> int:
    return _native.rank_count()


def make_data_parallel(init_net: Net, train_net: Net) -> None:
    """Rewrites a model's nets, once it has its gradient operators and its optimiser.

    Every rank then starts from the parameters of rank 0, gradients are averaged or gathered over
    the ranks, and only rank 0 carries out a Save.
    """
    protos = init_net.Proto(), train_net.Proto()
    rewritten = _native.data_parallel_nets(*(proto.SerializeToString() for proto in protos))
    for proto, content in zip(protos, rewritten):
        proto.ParseFromString(content)
