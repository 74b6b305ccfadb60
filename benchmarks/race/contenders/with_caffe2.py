from __future__ import annotations

from functools import partial
from typing import Any

import torch
from caffe2.python import core, workspace

from race.contenders.nets import Nets

VERSION = torch.__version__

# Its Python RunNet adds microseconds that are not the runtime's.
NETS = Nets(core, workspace, lambda name: partial(workspace.C.run_net, name, 1, False))


def __getattr__(kind: str) -> Any:
    return getattr(NETS, kind)
