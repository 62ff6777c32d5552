"""The remedies that suit a pair of models, fitted to samples."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from inspector.analysis.layers import WEIGHTED, Layer, layers_of
from inspector.analysis.operands import plain_op
from inspector.analysis.quantisation import tensor_at
from inspector.analysis.ranges import ranges_of
from inspector.analysis.spread import Spread
from inspector.analysis.values.elements import Array
from inspector.base.progress import Progress
from inspector.base.text import share_text
from inspector.diff.differences.originals import Original, Originals
from inspector.diff.evidence import Evidence
from inspector.diff.outputs.whole import ModelSides
from inspector.diff.region import Region, labels
from inspector.diff.regions.opsets import PER_AXIS_OPSET, can_raise
from inspector.diff.remedies.delays import Delays
from inspector.diff.remedies.dynamic import Product, dynamic_batch
from inspector.diff.remedies.equalised import equalised, passages_of
from inspector.diff.remedies.observations import Observations
from inspector.diff.remedies.offer import Offer
from inspector.diff.remedies.overflow import WideStretch, overflowing_stretches
from inspector.diff.remedies.processor import int8_overflows, is_x86
from inspector.diff.remedies.ranges import (
    FittedRange,
    FloatInput,
    FloatResidual,
    FloatTensor,
    UnsignedRanges,
    has_zero_points,
    is_qdq,
)
from inspector.diff.remedies.restored import Roles, UndoneFault, restored_region
from inspector.diff.remedies.weights import ChannelScales, CorrectedBias, MoreBits
from inspector.diff.remedies.working_copy import Edit
from inspector.diff.results import Culprit
from inspector.graph.model import Model
from inspector.graph.names import node_address
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.graph.weights import constant_of, element_count, read_values
from inspector.helpers.grids import Range
from inspector.runtime.connection import ModelError
from inspector.runtime.inputs.entries import Sample
from inspector.runtime.latency import is_processor

# The samples on which the reference's inner tensors are watched.
_OBSERVED = 32
# A range is fitted again if that leaves at most this share of its error.
_MISFIT = 0.7
_WORTH_CLIPPING = 0.9
# Both inputs of a product count it, so this is about a sixth of the time.
_MOST_CHEAP_DELAY = 0.3
# Of the work, what the products must do for all else to be left in float.
_LEAST_DYNAMIC_SHARE = 2 / 3
# onnxruntime keeps these in integers when only their result is float.
_INTEGER_TO_FLOAT = ("Gemm", "MatMul")


class _QuantisedWeight(NamedTuple):
    """The layers of one quantised weight, what it was made from, and a layer that has that."""

    layers: list[Layer]
    original: Original
    source: Layer


class Catalogue:
    """It makes the `offer` for one way through the models' branches, which `samples` take."""

    def __init__(
        self,
        sides: ModelSides,
        evidence: Evidence,
        culprits: Sequence[Culprit],
        samples: Sequence[Sample],
        progress: Progress,
    ) -> None:
        self._sides, self._pairs = sides, evidence.findings.by_candidate
        self._reference, self._candidate = sides.reference.model, sides.candidate.model
        self._originals, self._roles = Originals(self._reference), Roles(self._reference)
        self._delays = Delays(self._reference, sides.worst.feeds, progress)
        progress.report("Matching the weights")
        weights = list(self._weights())
        ranges = {
            grid: self._partners(tensors) for grid, tensors in ranges_of(self._candidate).items()
        }
        ranges = {grid: partners for grid, partners in ranges.items() if partners}
        channels = self._channels(weights, progress)
        products = self._products(weights, channels, ranges)
        fitted = partial(self._fitted, weights, channels, ranges, products, progress)
        try:
            free, stretches, peaks = fitted(samples[:_OBSERVED])
        except ModelError:
            # A model that was laid flat may run on no other sample.
            free, stretches, peaks = fitted([sides.worst])
        floats = [edit for both in ranges.items() for edit in self._floats(*both)]
        cheap: list[Edit] = [edit for edit in floats if edit.spares_products]
        cheap += [edit for each in floats for edit in _residuals(each, ranges[each.grid])]
        layers = layers_of(self._candidate)
        of_layers = {layer.node.inputs[1].name for layer in layers}
        # Products of two computed tensors, as in attention.
        weightless: list[Edit] = [
            edit
            for edit in floats
            if not edit.spares_products and of_layers.isdisjoint(edit.weights)
        ]
        if sum(edit.delay for edit in weightless) > _MOST_CHEAP_DELAY:
            weightless = []
        tables = [edit for edit in channels if edit.is_new and edit.delay]
        costly = [*self._for_weights(weights), *floats, *tables]
        self.offer = Offer(free=free, cheap=[cheap, weightless], costly=costly)
        if products:
            looked_up = {k.path[0].outputs[0].name for k in layers if k.is_look_up}
            of_others = [edit for edit in floats if looked_up.isdisjoint(edit.weights)]
            self.offer.dynamic += dynamic_batch(of_others, products, peaks)
        every = ranges_of(sides.candidate.flat.original)
        if is_x86(sides.candidate.options) and UnsignedRanges.suits(every):
            nodes = labels(
                n for g in every if g.dtype == np.int8 for t in every[g] for n in t.inputs
            )
            self.offer.faster.append(
                UnsignedRanges(nodes, "", "the same values, for faster kernels")
            )
        self._add_regions(evidence, culprits, stretches)

    def _for_weights(self, weights: list[_QuantisedWeight]) -> Iterator[Edit]:
        """The costly edits that go by a weight, and so reach its layers in all branches."""
        readers = defaultdict(list)
        for layer in layers_of(self._sides.reference.flat.original):
            if not layer.is_look_up:
                readers[layer.weight.name].append(layer.node)
        for weight in weights:
            layer, original = weight.layers[0], weight.original
            sources = tuple(readers.get(original.tensor.name, [weight.source.node]))
            if MoreBits.suits(weight.layers):
                names = tuple(node.name for node in sources)
                yield MoreBits(*self._about(weight, "8 bits"), layer, original, names)
            if FloatInput.suits(weight.layers):
                about = self._about(weight, "its input stays in float")
                delay = self._delays.in_float([weight.source.node])
                yield FloatInput(*about, layer.weight.name, sources, delay=delay)

    def _add_regions(
        self, evidence: Evidence, culprits: Sequence[Culprit], stretches: list[WideStretch]
    ) -> None:
        """A proved fault is undone. A region that has another remedy is the last resort."""
        offer = self.offer
        covered = {label for edit in offer.costly for label in edit.nodes}
        faults: list[Edit] = [replace(edit, sides=self._sides) for edit in stretches]
        flat: list[Edit] = []
        allowed = [cause.region for cause in evidence.findings.causes if evidence.is_allowed(cause)]
        for culprit in culprits:
            region = culprit._region
            delay = self._delays.in_float(region.reference_nodes)
            edit = restored_region(culprit, self._sides, self._roles.of_region(region), delay)
            if region in allowed:
                offer.last_resort.append(edit)
            elif isinstance(edit, UndoneFault):
                faults.append(edit)
            elif culprit.proof and culprit._flattens:
                # A goal on the overall error would pass with its channels still flat.
                at_fault = set(culprit.proof.nodes)
                floats = [e for e in offer.costly if isinstance(e, FloatTensor)]
                flat += [e for e in floats if at_fault.intersection(e.nodes)] or [edit]
                offer.last_resort.append(edit)
            elif covered.intersection((*edit.nodes, *labels(region.candidate_nodes))) or (
                culprit.kind in ("rounding", "approximation")
                and offer.cheap[0]
                and not _has_layer(region)
            ):
                offer.last_resort.append(edit)
            else:
                offer.costly.append(edit)
        offer.needed = [faults, list(dict.fromkeys(flat))]

    def _fitted(
        self,
        weights: list[_QuantisedWeight],
        channels: list[ChannelScales],
        ranges: Mapping[Range, Mapping[Tensor, Tensor]],
        products: Sequence[Product],
        progress: Progress,
        samples: Sequence[Sample],
    ) -> tuple[list[list[Edit]], list[WideStretch], Mapping[str, Array]]:
        """The free batches, the stretches that overflow, and the peaks of the products' inputs."""
        sides = self._sides
        biased = [weight for weight in weights if CorrectedBias.suits(weight.layers)]
        biased = [weight for weight in biased if weight.source.node.graph is self._reference.graph]
        tensors = {partner.name for partners in ranges.values() for partner in partners.values()}
        passages = list(passages_of(ranges, channels)) if sides.candidate.flat.is_original else []
        axes = {passage.tensor: passage.axis for passage in passages}
        axes |= {product.tensor: -1 for product in products}
        sources = [weight.source for weight in biased]
        seen = Observations(sides.reference, tensors, axes, sources, samples, progress)
        fits = [edit for both in ranges.items() for edit in self._fits(*both, seen)]
        detail = "the bias makes up for the mean error of the weights"
        biases: list[Edit] = [
            CorrectedBias(
                *self._about(w, detail), w.layers[0], w.original, seen.mean_input(w.source)
            )
            for w in biased
        ]
        scaled = [edit for edit in channels if edit.is_new and not edit.delay]
        free: list[list[Edit]] = [
            [edit for edit in fits if not edit.clips],
            [edit for edit in scaled if not edit.is_narrow],
            [edit for edit in scaled if edit.is_narrow],
            biases,
            [*equalised(passages, seen)],
            [edit for edit in fits if edit.clips],
        ]
        feeds = [sides.interface.for_candidate(sample).feeds for sample in samples]
        stretches = overflowing_stretches(sides.candidate, feeds, progress)
        return free, stretches, seen.peaks

    def _products(
        self,
        weights: list[_QuantisedWeight],
        channels: list[ChannelScales],
        ranges: Collection[Range],
    ) -> list[Product]:
        """Those to quantise dynamically: a transformer's, on a processor, which has the kernels."""
        candidate = self._sides.candidate
        sources = {weight.layers[0]: weight.source.node for weight in weights}
        found = {edit: sources[edit.layer] for edit in channels if Product.suits(edit)}
        found = {edit: node for edit, node in found.items() if node.op == "MatMul"}
        is_suited = (
            is_processor(candidate.options.provider)
            and candidate.flat.is_original
            and has_zero_points(ranges)
            and _has_attention(self._reference)
            and self._delays.share(found.values()) >= _LEAST_DYNAMIC_SHARE
        )
        return [Product(edit, node.inputs[0].name) for edit, node in found.items() if is_suited]

    def _channels(self, weights: list[_QuantisedWeight], progress: Progress) -> list[ChannelScales]:
        """With 8 bits, and with 7 if those overflow here.

        With a scale for each row, onnxruntime dequantises all of a QDQ table in every run. So that
        costs time for one that is also multiplied, and any other gets none.
        """
        weights = [w for w in weights if not all(map(_is_dequantised_table, w.layers))]
        if not weights:
            return []
        candidate = self._sides.candidate
        # The reference's nodes may come into the candidate.
        is_raised = all(
            can_raise(side.flat.original) for side in (candidate, self._sides.reference)
        )
        opset = PER_AXIS_OPSET if is_raised else self._candidate.opsets.get("", 0)
        edits = []
        for is_narrow in (False, True) if int8_overflows(candidate.options, progress) else (False,):
            detail = "with 7 bits" if is_narrow else "a scale for each channel"
            for weight in weights:
                layers, original, _ = weight
                if ChannelScales.suits(layers, opset, is_narrow=is_narrow):
                    is_table = any(map(_is_dequantised_table, layers))
                    size = element_count(original.constant) if is_table else 0
                    about = *self._about(weight, detail), layers[0], original, is_raised, is_narrow
                    edits.append(ChannelScales(*about, delay=self._delays.dequantising(size)))
        return edits

    def _about(self, weight: _QuantisedWeight, detail: str) -> tuple[tuple[str, ...], str, str]:
        nodes = tuple(node_address(layer.node) for layer in weight.layers)
        return nodes, self._roles.of(weight.source.node), detail

    def _weights(self) -> Iterator[_QuantisedWeight]:
        # Of a table that is also multiplied, the product.
        ordered = sorted(layers_of(self._reference), key=lambda layer: not layer.is_look_up)
        sources = {layer.weight.name: layer for layer in ordered}
        by_weight = defaultdict(list)
        for layer in layers_of(self._sides.candidate.flat.original):
            by_weight[layer.weight.name].append(layer)
        for layers in by_weight.values():
            original = self._originals.of(layers[0].weight)
            if original is not None and original.tensor.name in sources:
                yield _QuantisedWeight(layers, original, sources[original.tensor.name])

    def _partners(self, tensors: list[Tensor]) -> dict[Tensor, Tensor]:
        """What each tensor of integers stands for, or nothing unless that is known of all.

        Its float source will not do: that lacks the Relu which the range may have taken over.
        """
        found = {}
        for tensor in tensors:
            after = [node.outputs[0] for node in tensor.consumers if node.op == "DequantizeLinear"]
            pair = next(filter(None, (self._pairs.get(t.name) for t in (*after, tensor))), None)
            # Channels that were scaled have another spread than the reference's.
            if pair is None or (pair.relation.scale and pair.relation.zero_point is None):
                return {}
            found[tensor] = self._reference.tensor(pair.reference)
        return found

    def _fits(
        self, old: Range, partners: Mapping[Tensor, Tensor], seen: Observations
    ) -> Iterator[FittedRange]:
        names = tuple(dict.fromkeys(partner.name for partner in partners.values()))
        spread = Spread()
        for name in names:
            spread.join(seen.spreads[name])
        if not spread:
            return
        error = spread.error(old)
        # The largest values of an output are the ones that count.
        is_output = any(partner in self._reference.graph.outputs for partner in partners.values())
        for clips, share in ((False, _MISFIT), (True, _WORTH_CLIPPING))[: 2 - is_output]:
            new = spread.fitted(old, clipping=clips)
            if spread.error(new) < error * share:
                error = spread.error(new)
                detail = f"{old.low:.3g} to {old.high:.3g} became {new.low:.3g} to {new.high:.3g}"
                if (clipped := spread.clipped(old)) >= 0.001:
                    detail += f"; it clipped {share_text(clipped, 1)}"
                nodes = tuple(node.label for tensor in partners for node in tensor.inputs)
                yield FittedRange(nodes, "range", detail, old, new, clips)

    def _floats(self, grid: Range, partners: Mapping[Tensor, Tensor]) -> Iterator[FloatTensor]:
        tensors = list(partners)
        makers = [node for tensor in tensors for node in tensor.inputs]
        readers = [node for tensor in tensors for node in tensor.consumers]
        if not is_qdq(tensors):
            return
        before = [node for maker in makers for node in maker.inputs[0].inputs]
        floating = [node for node in before if node.op not in _INTEGER_TO_FLOAT]
        floating += [node for reader in readers for node in reader.outputs[0].consumers]
        weights = {
            read.name: original
            for read in (read for node in floating for read in node.inputs[:2])
            if read.producer
            and read.producer.op == "DequantizeLinear"
            and (original := self._originals.of(read.i()))
        }
        bounds, sources, excluded = {}, [], []
        for tensor, partner in partners.items():
            sources += partner.inputs
            excluded += partner.consumers
            last, source = partner.producer, tensor.i().producer
            if last and last.op in ("Relu", "Clip") and (source is None or source.op != last.op):
                bounds[tensor.name] = _bounds(last)
                sources += last.inputs[0].inputs
        products = [node for node in sources if node.op in _INTEGER_TO_FLOAT]
        excluded = [*(node for node in sources if node.op not in _INTEGER_TO_FLOAT), *excluded]
        first = next(iter(partners.values()))
        yield FloatTensor(
            tuple(node.label for node in makers),
            self._roles.of(first.producer) if first.producer else first.name,
            "its result stays in float",
            grid,
            bounds,
            weights,
            not any(plain_op(node.op) in WEIGHTED for node in floating),
            tuple(node.name for node in excluded if node.name),
            tuple(products),
            delay=self._delays.in_float(excluded),
            sides=self._sides,
        )


def _residuals(whole: FloatTensor, tensors: Collection[Tensor]) -> Iterator[FloatResidual]:
    """Where `whole` would cost a product its integers, the sums beside it can still do without.

    Not after a product or a Relu, which are fused with the range.
    """
    makers = [node for tensor in tensors for node in tensor.i().inputs]
    if whole.spares_products or whole.bounds or any(plain_op(n.op) in WEIGHTED for n in makers):
        return
    if sums := [node.label for tensor in tensors for node, _ in FloatResidual.sums(tensor)]:
        detail = "the residual stays in float"
        yield FloatResidual(tuple(sums), whole.role, detail, whole.grid, sides=whole.sides)


def _is_dequantised_table(layer: Layer) -> bool:
    return layer.is_look_up and layer.taken is not layer.node.outputs[0]


def _has_attention(model: Model) -> bool:
    """Whether it multiplies two computed tensors."""
    weighted = {id(layer.node) for layer in layers_of(model)}
    return any(node.op == "MatMul" and id(node) not in weighted for node in model.graph.nodes)


def _has_layer(region: Region) -> bool:
    return any(plain_op(node.op) in WEIGHTED for node in region.reference_nodes)


def _bounds(node: Node) -> tuple[float, float]:
    if node.op == "Relu":
        return 0, math.inf
    given = (
        None if t is None else constant_of(t) for t in (tensor_at(node.inputs, n) for n in (1, 2))
    )
    low, high = (
        node.attrs.get(key, usual) if constant is None else read_values(constant).item()
        for constant, key, usual in zip(given, ("min", "max"), (-math.inf, math.inf), strict=True)
    )
    return low, high
