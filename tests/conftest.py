"""Settings for every test."""

import os
import random
import sys

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

# Otherwise the command line turns a bug of ours into one line, which looks like a fair refusal.
os.environ["ONNX_INSPECTOR_DEBUG"] = "1"

# Every run tries the same examples, and a busy machine fails none of them.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def seed_everything():
    random.seed(0)
    np.random.seed(0)
    # Importing torch takes seconds. A test that uses it has imported it by now.
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup():
    """A shared fixture is the same whichever test asks for it first."""
    seed_everything()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item):
    """A test draws the same numbers, whichever tests ran before it in its process."""
    seed_everything()
    for value in vars(item.module).values():
        if isinstance(value, np.random.Generator):
            value.bit_generator.state = np.random.default_rng(0).bit_generator.state
