"""The flags that several commands share."""

from __future__ import annotations

from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace, _ActionsContainer
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from inspector.analysis.selection import Selector
    from inspector.graph.model import Model
    from inspector.runtime.inputs import InputOptions
    from inspector.runtime.options import RunOptions


def completes_paths(action: Action) -> None:
    """Marks an argument for shell completion, in shtab's terms."""
    vars(action)["complete"] = {"bash": "_shtab_compgen_files", "zsh": "_files", "tcsh": "f"}


def whole_number(text: str) -> int:
    if not text.strip().isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def _dimension(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not name.strip():
        raise ArgumentTypeError(f"{text!r} is not NAME=N, such as batch=2")
    return name.strip(), whole_number(size)


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key.strip() and equals):
        raise ArgumentTypeError(f"{text!r} is not KEY=VALUE, such as device_id=1")
    return key.strip(), value.strip()


def _channels(text: str) -> tuple[float, ...]:
    try:
        return tuple(float(number) for number in text.strip("[]() ").split(","))
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not A,B,C, such as 0.485,0.456,0.406") from None


def add_path(group: _ActionsContainer, name: str, metavar: str, help: str, **more: Any) -> None:
    completes_paths(group.add_argument(name, metavar=metavar, help=help, **more))


def add_count(group: _ActionsContainer, flag: str, default: int | None, help: str) -> None:
    group.add_argument(flag, type=whole_number, default=default, metavar="N", help=help)


def add_repeated(group: _ActionsContainer, flag: str, metavar: str, help: str, **more: Any) -> None:
    group.add_argument(flag, action="append", metavar=metavar, help=help, **more)


def add_model(parser: ArgumentParser, name: str = "model", help: str = "an ONNX file") -> None:
    add_path(parser, name, name.upper(), help)


def add_verbose(parser: ArgumentParser) -> None:
    help = "also print the notes and tables that change no conclusion"
    parser.add_argument("-v", "--verbose", action="store_true", help=help)


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def add_input_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("inputs")
    help = "the size of a free dimension; repeats"
    add_repeated(group, "--dim", "NAME=N", help, type=_dimension, default=[])
    help = "images, sound, .txt, .csv, .npz, .npy, .json, .pb or a folder; repeats"
    add_path(group, "--inputs", "FILE", help, action="append")
    add_repeated(group, "--text", "TEXT", "one text; repeats")
    group.add_argument("--chat", action="store_true", help="put each text in the chat template")
    help = "a folder of Hugging Face files, or FILE.py:FUNCTION (default: beside the model)"
    add_path(group, "--preprocess", "P", help)
    for flag, help in (("--mean", "to subtract from"), ("--std", "by which to divide")):
        group.add_argument(flag, type=_channels, metavar="A,B,C", help=f"{help} pixels in 0..1")
    group.add_argument("--bgr", action="store_true", help="feed images as blue, green, red")
    add_count(group, "--seed", 0, "for the inputs that are generated if none is given (default: 0)")


def add_settings(group: _ActionsContainer, flag: str, help: str) -> None:
    add_repeated(group, flag, "KEY=VALUE", help, type=_setting, default=[])


def add_labels_and_steps(group: _ActionsContainer) -> None:
    help = "the true classes, for accuracy; a folder for each class needs none"
    add_path(group, "--labels", "FILE", help)
    add_count(group, "--steps", 0, "decode N tokens after each prompt, greedily")


def add_run_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("onnxruntime")
    group.add_argument("--provider", help="an execution provider, such as cuda (default: cpu)")
    add_settings(group, "--provider-option", "one of its options, such as use_tf32=0; repeats")
    group.add_argument("--optimize", metavar="LEVEL", help="none, basic, extended or all")
    add_path(group, "--custom-ops", "LIBRARY", "a library of custom operators")


def add_selectors(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("part of the model")
    group.add_argument("--around", metavar="NAME", help="the neighbourhood of a node or tensor")
    add_count(group, "--hops", 2, "its reach (default: 2)")
    for flag, dest, end in (("--from", "sources", "starts"), ("--to", "targets", "ends")):
        add_repeated(group, flag, "NAME", f"where the part {end}; repeats", dest=dest)
    group.add_argument("--scope", metavar="PREFIX", help="a module, such as /encoder/layer.0")


def input_options(args: Namespace) -> InputOptions:
    from inspector.runtime.inputs import InputOptions
    from inspector.runtime.inputs.data.dataset import Dataset, dataset

    files = args.inputs or [None]
    source = files[0] if len(files) == 1 else tuple(args.inputs)
    settings = {name: getattr(args, name, None) for name in Dataset._fields[1:]}
    return InputOptions(source=dataset(source, **settings), dims=dict(args.dim), seed=args.seed)


def sizes(model: Model, args: Namespace) -> dict[str, int]:
    """Those that --dim and the inputs give the model's free dimensions."""
    from inspector.tasks.sizes import given_dims

    return given_dims(model, input_options(args))


def run_options(args: Namespace) -> RunOptions:
    from inspector.runtime.options import RunOptions

    settings = dict(args.provider_option) or None
    return RunOptions(args.provider, args.optimize, args.custom_ops, provider_options=settings)


def run_keywords(args: Namespace) -> dict[str, Any]:
    from inspector.runtime.options import as_keywords

    return as_keywords(input_options(args), run_options(args))


def selector(args: Namespace) -> Selector:
    from inspector.analysis.selection import Selector

    return Selector(args.around, args.hops, args.sources, args.targets, args.scope)
