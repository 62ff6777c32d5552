"""Real models, and what real tools make of them. Each is built on first use, and then kept.

They need the `benchmark` extra, and minutes to build: they are for benchmarks, not for tests.
`python -m tests.support.zoo NAME [CONVERSION]...` prints their paths.
"""

from tests.support.zoo.catalogue import inputs, model
from tests.support.zoo.images import photographs
from tests.support.zoo.texts import prompts

__all__ = ["inputs", "model", "photographs", "prompts"]
