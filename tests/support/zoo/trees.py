"""scikit-learn's gradient boosting on its wine data, with skl2onnx's default ZipMap."""

from pathlib import Path

import numpy as np
from skl2onnx import to_onnx
from sklearn.datasets import load_wine
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.support.models import Feeds


def export(target: Path) -> None:
    rows, classes = load_wine(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), GradientBoostingClassifier(random_state=0))
    pipeline.fit(rows[::2], classes[::2])
    target.write_bytes(to_onnx(pipeline, inputs(0)["X"], target_opset=17).SerializeToString())


def inputs(seed: int) -> Feeds:
    return {"X": np.random.default_rng(seed).choice(load_wine().data, 32).astype(np.float32)}
