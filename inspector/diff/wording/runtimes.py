"""The words for what is found on other runtimes. `statements.py` explains their form."""

from collections.abc import Sequence

from inspector.base.text import listed
from inspector.diff.results import Culprit

RUNTIME_SENTENCES = {
    # Settings
    "computes_in": "{runtime} computes in {dtype}.",
    "rounds_like": "{runtime} rounds about as coarsely as {dtype} does.",
    "hasty": "{runtime} trades exactness for speed.",
    "cure": "With {setting:setting} the error falls from {before:.2g} to {after:.2g}.",
    "ends": "{setting:setting} turns that off.",
    "workaround": "With {setting:setting} it is right.",
    "half_weights": (
        "The IR stores its weights in {dtype}, and this region shows it most. "
        "To keep them as they are, convert with compress_to_fp16=False."
    ),
    # Kernels and fusions
    "ignores": "{who} ignores {op}'s {is_input:input|attribute} {name}.",
    "takes_for": "{who} computes {op} as if its attribute {name} were {value:value}.",
    "wrong_alone": "{runtime}'s {ops:ops}, run alone, gives another result than onnxruntime's.",
    "rounds_otherwise": "{runtime} rounds otherwise than onnxruntime, and most of all here.",
    "inexact": "{runtime}'s {ops:ops} is close to onnxruntime's, but not to the last places.",
    "wrong_together": "{runtime} goes wrong only where it runs {ops:and} together.",
    "moved_bias": "The bias was moved a little, as quantisers do to make up for rounding.",
    "other_weight": "The IR has other values for the weight {name!r}.",
    "wrong_layers": "The IR has {ops:ops} here, and rounding does not explain the result.",
    "crashes": "{runtime} crashes on {ops:ops}.",
    "refuses": "{runtime} fails on {ops:ops}.",
    "no_part": "No cause was found: each part that could be run on {runtime} is right.",
    # What a trial did. Each follows "with".
    "setting": "{setting:setting}",
    "same_change": "the reference changed in the same way",
    "one_at_a_time": "its nodes run one at a time",
    # Notes
    "looked_with": "Inner tensors were compared with {setting:setting}.",
    "fails_control": (
        "{runtime} does not get even a trivial model right, so no node was tried on it. "
        "It must load the file that it is given, and return each output in its shape, "
        "by name or in the model's order."
    ),
    "not_alone": "{runtime} does not run {nodes:list} alone, so no fault was looked for there.",
}


def placed_failure(failure: str, culprits: Sequence[Culprit]) -> str:
    if not culprits:
        return failure
    return f"{failure} It does so on {listed(culprits[0].candidate_nodes)} alone."
