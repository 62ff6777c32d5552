"""A small detector of YOLOv8's design. Its weights are random, and its statistics are real.

As in the original, one output holds boxes in pixels and scores in 0..1: [1, 4 + 20, 8400].
"""

from pathlib import Path

import numpy as np
import torch
from torch import nn

from tests.support.zoo.images import pixels
from tests.support.zoo.tracing import export_traced

_CLASSES, _BINS, _SIDE = 20, 8, 640


def _unit(width_in: int, width: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(width_in, width, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(width, momentum=None), nn.SiLU())


class _Stage(nn.Module):
    def __init__(self, width_in: int, width: int, stride: int) -> None:
        super().__init__()
        self.first = _unit(width_in, width, 3, stride)
        self.inner = _unit(width // 2, width // 2)
        self.last = _unit(width // 2 * 3, width, 1)
        self.width = width

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        kept, worked = self.first(x).split([self.width // 2] * 2, 1)
        return self.last(torch.cat([kept, worked, worked + self.inner(worked)], 1))


class _Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(_unit(3, 8, 3, 2), _unit(8, 16, 3, 2))
        self.stages = nn.ModuleList([_Stage(16, 32, 2), _Stage(32, 48, 2), _Stage(48, 64, 2)])
        self.pooled = _unit(128, 64, 1)
        self.neck = _Stage(112, 48, 1)
        self.box = nn.ModuleList(nn.Conv2d(width, 4 * _BINS, 1) for width in (32, 48, 64))
        self.score = nn.ModuleList(nn.Conv2d(width, _CLASSES, 1) for width in (32, 48, 64))
        self.expectation = nn.Conv2d(_BINS, 1, 1, bias=False)
        self.expectation.weight.data = torch.arange(float(_BINS)).reshape(1, _BINS, 1, 1)
        for head in self.score:
            head.weight.data *= 2
            head.bias.data -= 5
        cells = [
            (x + 0.5, y + 0.5, stride)
            for stride in (8, 16, 32)
            for y, x in np.ndindex(_SIDE // stride, _SIDE // stride)
        ]
        self.centres, self.strides = torch.tensor(cells).T.contiguous().split([2, 1])

    def features(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        fine = self.stages[0](self.stem(images))
        middle = self.stages[1](fine)
        coarse = self.stages[2](middle)
        coarse = self.pooled(torch.cat([coarse, nn.functional.max_pool2d(coarse, 5, 1, 2)], 1))
        enlarged = nn.functional.interpolate(coarse, scale_factor=2)
        return fine, self.neck(torch.cat([enlarged, middle], 1)), coarse

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        maps = self.features(images)
        bins, logits = (
            torch.cat([head(x).view(1, rows, -1) for head, x in zip(heads, maps, strict=True)], 2)
            for heads, rows in ((self.box, 4 * _BINS), (self.score, _CLASSES))
        )
        odds = bins.view(1, 4, _BINS, -1).transpose(1, 2).softmax(1)
        before, after = self.expectation(odds).view(1, 4, -1).split([2, 2], 1)
        start, end = self.centres - before, self.centres + after
        boxes = torch.cat([(start + end) / 2, end - start], 1) * self.strides
        return torch.cat([boxes, logits.sigmoid()], 1)


def export(target: Path) -> None:
    torch.manual_seed(0)
    detector = _Detector()
    images = [pixels(seed, _SIDE, _SIDE, normalised=False) for seed in range(10)]
    with torch.no_grad():
        detector.features(torch.from_numpy(np.concatenate(images)))  # Fits the batch norms.
    export_traced(detector, {"images": images[0]}, ["output0"], target)
