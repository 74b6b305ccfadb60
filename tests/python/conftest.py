import pytest

import doppio
from doppio import workspace


@pytest.fixture(autouse=True)
def _fresh_workspace():
    workspace.SwitchWorkspace("default")
    workspace.ResetWorkspace()
    doppio.set_num_threads(0)
    doppio.set_seed(0)
