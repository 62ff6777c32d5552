"""Export by torch's tracing exporter."""

import warnings
from pathlib import Path

import torch

from tests.support import conversions
from tests.support.models import Feeds


def export_traced(
    network: torch.nn.Module, example: Feeds, outputs: list[str], target: Path, **options
) -> None:
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.eval(),
            tuple(map(torch.from_numpy, example.values())),
            str(target),
            input_names=list(example),
            output_names=outputs,
            opset_version=17,
            dynamo=False,
            **options,
        )
    conversions.with_data_file(target, target)
