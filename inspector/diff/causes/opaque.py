"""Operators of a `.tflite` or `.circle` file that have no translation, and run as they are."""

from collections.abc import Iterable

from inspector.diff.causes.trials import Alteration
from inspector.diff.causes.undos import Difference
from inspector.diff.region import Region
from inspector.diff.statement import Statement
from inspector.graph.reader.other_formats import LITE_DOMAINS

# LiteRT's other kernels. Users can ship on the first, and the second defines the format.
_KERNELS = ("builtin", "reference")


def beside_opaque_nodes(region: Region, differences: Iterable[Difference]) -> list[Difference]:
    """The differences that can be told where a region has such a node, and the kernels to try.

    The node differs from any of the reference's, and an undo that replaces it cannot fail.
    """
    opaque = [n for n in region.candidate_nodes if n.domain in LITE_DOMAINS.values()]
    ids = set(map(id, opaque))
    tried = [
        Difference(
            Statement("other_kernel", op=node.op, own=node.attrs["kernels"], kernels=kernels),
            ("kernel",),
            Alteration({(id(node), "kernels"): kernels}),
            candidate=[node],
            is_guess=True,
            subject=Statement("the_kernel", op=node.op),
        )
        for node in opaque
        for kernels in _KERNELS
        if node.attrs.get("kernels", kernels) != kernels
    ]
    return tried + [d for d in differences if ids.isdisjoint(map(id, d.candidate))]
