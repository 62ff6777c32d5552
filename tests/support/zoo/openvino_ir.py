"""What OpenVINO's converter makes of a model, and what NNCF makes of that."""

import os
from pathlib import Path

from tests.support.cache import cached_folder
from tests.support.zoo.catalogue import SOURCES, inputs, model

# Both tools send telemetry unless they are told that this is a build server.
os.environ.update(CI="true", NNCF_CI="1")


def converted(name: str, form: str) -> Path:
    """The .xml file. The form is "float32", "float16" or "int8"."""

    def write(folder: Path) -> None:
        import openvino

        network = openvino.convert_model(model(name))
        if form == "int8":
            import nncf

            is_transformer = name == "minilm" or SOURCES[name].model_type == "vit"
            network = nncf.quantize(
                network,
                nncf.Dataset([inputs(name, seed) for seed in range(100, 108)]),
                subset_size=8,
                model_type=nncf.ModelType.TRANSFORMER if is_transformer else None,
            )
        openvino.save_model(network, folder / "model.xml", compress_to_fp16=form == "float16")

    return cached_folder(f"openvino-{name}-{form}", write) / "model.xml"
