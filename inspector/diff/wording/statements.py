"""The words for each kind of statement.

Each is a template for `str.format`, with these additions:

    {figure:form}       writes a figure in one of `_FORMS`
    {flag:this|that}    chooses by truth
    {count:one/many}    chooses by a number, or by a length
    {--inputs}          an option, as the caller spells it. `{figure:--allow}` gives it a value
"""

import math
from collections.abc import Callable, Mapping, Sequence
from string import Formatter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.base.terms import option
from inspector.base.text import listed, plural, small_share_text
from inspector.diff.differences.attributes import value_text
from inspector.diff.statement import Statement
from inspector.graph.value_type import shape_text

SENTENCES = {
    # Attributes, operators and wires
    "attribute": "{op}'s attribute {how.name} is {how.values:instead}.",
    "opset": "{op} is of opset {got} instead of {wanted}, where it means something else.",
    "softmax_opset": (
        "{op} is of opset {got} instead of {wanted}, so it works "
        "{is_newer:along one axis, and not over all the axes from there on|over all the axes from "
        "its own on, and not along that one alone}."
    ),
    "passes": "The loop's number of passes is {got:,} instead of {wanted:,}.",
    "swapped": "{op}'s inputs are swapped.",
    "lacks_input": "{op} lacks the input {names:list}.",
    "adds_input": "{op} also has the input {names:list}.",
    "lacks": "The {of_export:export|candidate} lacks the {ops:ops}.",
    "lacks_before": "The {of_export:export|candidate} lacks the {lost} before its {op}.",
    "adds": "The {of_export:export|candidate} adds {ops:ops}.",
    "operator": "The operator is {got:ops} instead of {wanted:ops}.",
    "nodes": "The {of_export:export|candidate} computes {got:ops} in place of {wanted:ops}.",
    "merges": (
        "The {of_export:export|candidate} merges {wanted:ops} into {got:ops}, which computes "
        "something else."
    ),
    "reads": "{op} reads {got!r} instead of {wanted!r}.",
    "comes_from": "{tensor!r} comes from {got!r} instead of {wanted!r}.",
    "fused_mode": (
        "{op}'s attribute {name} is {got:value}, where the reference's nodes need {wanted:value}."
    ),
    "fused_attribute": (
        "{op}'s attribute {name} is {got:value}, where the reference's {origin} needs "
        "{wanted:value}."
    ),
    "expanded_attribute": (
        "{op}'s constant is {got:value}, where the reference's {origin} has the {name} "
        "{wanted:value}."
    ),
    "crossed": (
        "The outputs are mixed up: {output!r} holds the values of the reference's {other!r}. "
        "Check the order of their names."
    ),
    "bias": "bias of {op}",
    "cast": "Cast to {dtype}",
    "training_dropout": "Dropout in training mode",
    # Weights
    "weight": "The weight {names:names} {how.statement}.",
    "weights": "The weights {names:names} differ.",
    "transposed_weight": "The transpose of the weight {names:names} {how.statement}.",
    "derived_weight": "The weight that is {made} from {names:names} {how.statement}.",
    "joined_weight": "The weight that joins {names:names} {how.statement}.",
    "folded_weight": "With the BatchNormalization folded in, {op}'s {role} {how.statement}.",
    "measured_weight": "The weight {names:names}, as measured on {op}, {how.statement}.",
    "operand": "{operand} {how.statement}.",
    "constant": "{operand} ({name!r}) {how.statement}.",
    # How a weight differs. Each follows its name.
    "is_transposed": "is transposed",
    "is_instead": "is {values:instead}",
    "has_shape": "has shape {got:shape} instead of {wanted:shape}",
    "has_type": "is {got} instead of {wanted}",
    "is_clipped": "is clipped at {level:.3g} by its {dtype} range, but reaches {peak:.3g}",
    "is_rounded": "is rounded to {dtype}",
    "is_scaled": "is scaled by {factor:factor}",
    "has_factors": "is scaled along axis {axis}, by factors from {least:factor} to {most:factor}",
    "is_shifted": "is shifted by {shift:+.3g}{is_quantised:, as by a wrong zero point|}",
    "has_wrong": "has the right integers, but wrong {what}s",
    "has_flipped": "has each number's top bit flipped, as when signed and unsigned are mixed up",
    "has_swapped_halves": "is packed with the two halves of each byte swapped",
    "is_reordered": "holds the same values in another order",
    "is_reversed": "holds the same values in another order: {axes:axis/axes} {axes:run} reversed",
    "is_all_zeros": "is all zeros",
    "is_zero_in": "is zero in {where}",
    "is_not_finite_in": "is NaN or infinite in {where}",
    "differs_in": "differs in {where}{gap:, by up to {gap:.3g}|}",
    "differs_once": "differs in {where}: {values:instead}",
    "places": "{places:places}",
    "some_elements": "{count:,} of {size:,} {size:element/elements}",
    # Quantised tensors and narrow types
    "misread": "{op} reads {tensor!r} with {how}.",
    "other_number": "the {what} {read:value}, but it was written with {written:value}",
    "other_numbers": "another {what} than it was written with: it {how.statement}",
    "other_axis": (
        "a scale for each place along axis {read}, but it was written with one along axis {written}"
    ),
    "kernel_overflows": (
        "{op}'s int8 kernel overflows on this processor: the same weights as uint8 give the right "
        "result. Quantise with reduce_range=True, or with uint8 weights."
    ),
    "overflows": "{dtype} overflows: {tensor!r} reaches {peak:.3g}, past {limit:.5g}.",
    "underflows": "{dtype} underflows: {tensor!r} stays within ±{peak:.2g}.",
    "wraps": "{dtype} overflows: {tensor!r} reaches {peak:,}.",
    # Rounding and ranges
    "quantisation": "Rounding {roles:roles}.",
    "own_rounding": "Rounding of the candidate's quantised numbers.",
    "float_rounding": "Rounding to {dtype}.",
    "magnified_rounding": "Rounding to {dtype}, which {ops:and} magnifies.",
    "the_range": "Quantisation range {span:span}",
    "the_weight_range": "Quantisation range",
    "saturates": (
        "{range} saturates: {share:share} of the {role} are clipped, as far as {farthest:.3g}."
    ),
    "too_wide": (
        "{range} is too wide: the {role} span {span:span}, and so use only {used} of its "
        "{levels:,} levels."
    ),
    "outliers": (
        "{range} is wasted on outliers: 99% of the {role} share {used} of its {levels:,} levels."
    ),
    "drowned": (
        "{range} is wasted on a few large values: along axis {axis}, {drowned:,} of {count:,} "
        "slices are so small that they round to nearly 0."
    ),
    "flattens": (
        "{range} flattens {channels:channels} of {tensor!r} (axis {axis}): they reach only "
        "{peak:.3g}, and it rounds to multiples of {spacing:.3g}."
    ),
    # Trees against predictions
    "tree_offset": (
        "The candidate's {scale} is off by {offsets:list} in {is_all:every row|most rows}, as when "
        "a converter loses the trees' base score."
    ),
    "tree_thresholds": (
        "In {count:,} of the rows that are off, a feature sits on a threshold, to within what "
        "float32 rounds, and the candidate takes the other branch."
    ),
    "tree_ties": (
        "In {count:,} of the rows that are off, the best classes tie, and the candidate chooses "
        "another of them."
    ),
    "tree_rest": "No cause was found for {count:,} more.",
    "tree_sampled": "Only {count:,} of the samples were tried.",
    "tree_undone": "{parts:and}",
    "tree_offset_added": "that offset added",
    "tree_other_branch": "those rows sent the other way",
    "tree_ties_broken": "those ties broken the other way",
    # Approximations
    "slight": "The change is slight, as when a converter tunes it, so the tolerance judges it.",
    "stays_close": "The two stay within {gap:.2g} of each other, for inputs up to ±{reach:,}.",
    # No cause
    "no_cause": "No cause was found.",
    "untried": "No cause was found: the region's trials could not be run.",
    "no_nodes": "No cause was found: the candidate shows its values, but no nodes to compare.",
    "less_rounding": "Rounding alone would make an error of only {error:.2g}.",
    "result_shape": "Its result has shape {got:shape}, not {wanted:shape}.",
    "result_reshaped": (
        "Its result has the right values, but in the shape {got:shape}, not {wanted:shape}."
    ),
    "result_reordered": "Its result has the reference's values in another order.",
    "axis_reordered": "Its result has the reference's values in another order along axis {axis}.",
    "result_not_finite": "Its result is NaN or infinite.",
    "result_scaled": "Its result is {factor:factor} times the reference's.",
    "result_shifted": "Its result is shifted by {shift:+.3g}.",
    # The settings of other runtimes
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
    # Their kernels and fusions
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
    # LiteRT and onert
    "other_kernel": (
        "The file is right, and the runtime's {own} kernel for {op} is wrong: LiteRT's {kernels} "
        "kernel gives the right result."
    ),
    "the_kernel": "the kernel of {op}",
    # PyTorch and its export
    "in_export": "In the export:",
    "some_nodes": "{ops:list} ({first}{ops:more})",
    "other_calls": "PyTorch computes {ops:list} here. The export computes {nodes}.",
    "lacks_calls": "PyTorch computes {ops:list} here, and the export does not.",
    "lacks_write": "PyTorch writes through a view here, and the export lacks that write.",
    "lacks_passes": (
        "PyTorch calls {op} here {total:,} times, and the export lacks {count:,} of them, as when "
        "tracing unrolls a loop."
    ),
    "adds_call": "The export computes {nodes} {where}, and PyTorch does not.",
    "adds_passes": (
        "The export computes {nodes} {times:,} more times {where} than PyTorch, as when tracing "
        "unrolls a loop."
    ),
    "idle_call": "This {op} changes nothing in PyTorch, but the export's {nodes} does.",
    "export_trains": "The export runs this {op} in training mode. Export again after eval().",
    "module_trains": "PyTorch runs this {op} in training mode. Call eval() on the module.",
    "both_train": "Both sides run this {op} in training mode. Call eval(), and export again.",
    "always_trains": (
        "{in_export:Both sides run|PyTorch runs} this {op} in training mode, even after eval(). "
        "Make that call follow self.training."
    ),
    "also_trains": "That goes for the {op} after it too.",
    "folded": "The export has this {op} folded into {node}",
    "folded_epsilon": (
        "{folded}, with an epsilon near {got:.1g}, not {wanted:.2g}"
        "{is_open:, or else it or {name!r} is scaled as a whole|}."
    ),
    "folded_shift": (
        "{folded}, with another bias or running_mean{has_bias: (or the bias before it)|}."
    ),
    "folded_scale": (
        "{folded}, with another {is_only_scale:weight or running_var|set of parameters}."
    ),
    "weight_before_norm": "The weight {name!r} differs from the export's.",
    "weight_and_norm": (
        "The weight {name!r} differs from the export's. So does {has_bias:its bias, or |}the norm "
        "that is folded into it."
    ),
    "weight_or_norm": "The weight {name!r}, or the norm after it, is scaled otherwise.",
    "mask": "{how}{is_vast: The mask's own size is what makes the error so large.|}",
    "other_masks": (
        "The masks differ: of {size:,} scores, only PyTorch masks {own:,}, and only the export "
        "{other:,}."
    ),
    "causal_mask": (
        "{in_export:The export|PyTorch} applies a causal mask to these scores, and "
        "{in_export:PyTorch|the export} does not."
    ),
    "wider_mask": (
        "{in_export:The export|PyTorch} masks {count:,} of these {size:,} scores that "
        "{in_export:PyTorch|the export} leaves."
    ),
    # Differences that the sample did not bring out
    "unread_input": "The candidate never reads it, and the reference does.",
    "narrow_cast": "The candidate casts to {dtype}, which holds no more than {limit:,}.",
    "other_values": "{factor:larger} values",
    "edge_values": "ties, halves or zeros",
    "other_size": "a size of {size} along axis {axis} of {tensor!r}",
    # What a trial did. Each follows "with".
    "put_right": "{subjects:and} put right",
    "passes_put_right": "that number put right",
    "the": "the {what}",
    "the_attribute": "the attribute {name}",
    "the_input": "{op}'s input {name}",
    "the_start": "{op}'s starting value",
    "the_node": "the whole {op}",
    "no_limit": "no limit to the type's range",
    "fitting_range": "a range that fits the values",
    "channel_ranges": "a range for each channel",
    "other_partner": "{other!r} as its partner",
    "setting": "{setting:setting}",
    "same_change": "the reference changed in the same way",
    "one_at_a_time": "its nodes run one at a time",
    # Changes that are found without a run
    "unread": "Weights were not compared. {problem}",
    "lone_node": "{op} is only in the {side}",
    "lone_end": "only in the {side}",
    "instead": "{got} instead of {wanted}",
    "other_version": "version {got} instead of {wanted}",
    "other_domain": "{op} is of the domain {domain}",
    "other_attribute": "{op}'s {how.name} is {how.values:instead}",
    "other_axes": (
        "{op} spans {flattens:all axes from its own on, as before|one axis, as from} opset 13"
    ),
    "other_output": "the output is another value",
    "other_input": "{op}'s input {slot} is {got} instead of {wanted}",
    "output_count": "{op} has {got:,} {got:output/outputs}, not {wanted}",
    "input_count": "{op} has {got} inputs, not {wanted}",
    "input_order": "{op}'s inputs are swapped",
    "other_storage": "{got} instead of {wanted}, {is_compared:within rounding|values not compared}",
    "same_values": "the same values{is_reshaped: in another shape|, within rounding}",
    # Warnings and notes: of runtimes, of sides, and of labels
    "looked_with": "Inner tensors were compared with {setting:setting}.",
    "fails_control": (
        "{runtime} does not get even a trivial model right, so no node was tried on it. "
        "It must load the file that it is given, and return each output in its shape, "
        "by name or in the model's order."
    ),
    "not_alone": "{runtime} does not run {nodes:list} alone, so no fault was looked for there.",
    "untranslated": (
        "{ops:few} ran on {runtime} throughout, for lack of a translation that agrees with it."
    ),
    "columns": "{file}: {columns:columns}.{spare: Left out: {spare:few}.|}",
    "unpaired": "Nothing in the model pairs with {names:few}. Use {--mapping}.",
    "no_cache": "The export returns no cache, so that of PyTorch was not compared.",
    "no_input": "The export has no input for {names:few}, which only PyTorch was given.",
    "in_training": "{module} is in training mode at {places:few}. Call eval() on it first.",
    "ever_in_training": (
        "{module} is in training mode at {places:few}, even after eval(). "
        "Make that call follow self.training."
    ),
    "draws": "{module} draws random numbers at {places:few}, and no export draws the same.",
    "no_accuracy": "No accuracy is given for {name}: {refusal}",
    "missing_labels": "Accuracy leaves out {count:,} missing {count:label/labels}.",
    "unknown_labels": "Accuracy leaves out {labels:few}: the model has no such class.",
    "folder_order": "For accuracy, the folders in alphabetical order are taken to be classes 0, 1…",
}


def words(*statements: Statement) -> str:
    return " ".join(filled(SENTENCES[each.kind], each.figures) for each in statements)


def filled(template: str, figures: Mapping[str, Any]) -> str:
    return _Templates().vformat(template, (), {"of_export": False, **figures})


class _Templates(Formatter):
    def get_value(self, key: int | str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        name = str(key)
        return option(name[2:]) if name.startswith("--") else kwargs[name]

    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec in _FORMS:
            return _FORMS[format_spec](value)
        if format_spec.startswith("--"):
            return option(format_spec[2:], value)
        if "|" in format_spec:
            if_true, _, if_false = format_spec.rpartition("|")
            return if_true if value else if_false
        if "/" in format_spec:
            one, many = format_spec.split("/")
            return one if (value if isinstance(value, int) else len(value)) == 1 else many
        return words(value) if isinstance(value, Statement) else format(value, format_spec)


def _texts(items: Sequence[Statement | str]) -> list[str]:
    return [item if isinstance(item, str) else words(item) for item in items]


def _ops(ops: Sequence[Statement | str]) -> str:
    names = _texts(ops)
    return ", ".join(names) if len(names) <= 5 else f"{len(names)} nodes ({listed(names)})"


def _roles(roles: Mapping[str | int, set[str]]) -> str:
    phrases = []
    for target, names in roles.items():
        what = " and ".join(sorted(names - {"inputs"} if "values" in names else names))
        grid = target if isinstance(target, str) else f"{target:,} levels"
        phrases.append(f"of the {what} to {grid}")
    return ", and ".join(phrases)


def _instead_text(wanted: Any, got: Any) -> str:
    """Two values that differ, with digits enough to show it."""
    digits = next((n for n in (7, 10) if value_text(got, n) != value_text(wanted, n)), 17)
    return f"{value_text(got, digits)} instead of {value_text(wanted, digits)}"


def _factor_text(factor: float) -> str:
    """A factor as text, with digits enough to tell it from 1."""
    digits = 2 - math.floor(math.log10(max(abs(factor - 1), 1e-9)))
    return f"{factor:.{max(digits, 3)}g}"


def _places_text(noun: str, places: NDArray[Any]) -> str:
    """Some places in words, such as "rows 0–3 and 7"."""
    runs = np.split(places, np.flatnonzero(np.diff(places) > 1)[:4] + 1)
    texts = list(map(_run_text, runs))
    if len(runs) > 4:
        return f"{plural(len(places), noun)} from {places[0]} to {places[-1]}"
    joined = " and ".join(filter(None, [", ".join(texts[:-1]), texts[-1]]))
    return f"{noun}s {joined}" if len(places) > 1 else f"{noun} {joined}"


def _run_text(run: Any) -> str:
    return f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0])


_FORMS: dict[str, Callable[[Any], str]] = {
    "and": lambda items: " and ".join(_texts(items)),
    "channels": lambda places: _places_text("channel", places),
    "columns": lambda titles: "; ".join(f"{name} from {listed(titles[name])}" for name in titles),
    "factor": _factor_text,
    "few": listed,
    "instead": lambda both: _instead_text(*both),
    "larger": lambda by: {1: "other", 1000: "much larger"}.get(
        by, "larger" if by > 1 else "smaller"
    ),
    "list": lambda items: listed(items, 5),
    "more": lambda items: " …" if len(items) > 1 else "",
    "names": lambda names: listed([repr(name) for name in names], 4),
    "ops": _ops,
    "pairs": lambda pairs: listed(list(map(str, pairs))),
    "places": lambda places: ", ".join(_places_text(noun, places[noun]) for noun in places),
    "roles": _roles,
    "run": _run_text,
    "setting": lambda pairs: " and ".join(f"{key}={value}" for key, value in pairs.items()),
    "shape": shape_text,
    "share": small_share_text,
    "span": lambda ends: f"[{ends[0] + 0.0:.3g}, {ends[1]:.3g}]",
    "value": value_text,
}
