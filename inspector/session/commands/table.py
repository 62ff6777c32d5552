"""The one table of commands. Keys, the palette, buttons and help all come from it."""

from contextlib import AbstractContextManager
from dataclasses import replace
from math import inf

from inspector.base.errors import UnknownNameError
from inspector.base.terms import caller
from inspector.base.text import did_you_mean
from inspector.diff.results import SampleResult
from inspector.edit.table import EDITS, EditCommand
from inspector.graph.node import Node
from inspector.graph.reader.other_formats import is_lite
from inspector.session.commands import (
    comparison,
    cursor,
    edits,
    endings,
    graph,
    history,
    links,
    speed,
    views,
)
from inspector.session.commands.command import Command, Condition, Prompt, complete
from inspector.session.commands.graph import or_else
from inspector.session.commands.views import file_offer, page_opener, tab_opener
from inspector.session.document import Document
from inspector.session.drawings import shows_graph
from inspector.session.entries import Branch
from inspector.session.questions import findings_of, whole_findings
from inspector.session.selection import (
    COMPARISON_TABS,
    focus,
    focused_node,
    name_of,
    selected,
    to_edit,
)
from inspector.session.state import State

_IN_GRAPH = Condition(lambda s: focus(s) is not None, "Select a node or a tensor first.")
_ON_NODE = Condition(lambda s: isinstance(focus(s), Node), "Select a node first.")
_HAS_NODE = Condition(lambda s: focused_node(s) is not None, "Select a node first.")
_SELECTED = Condition(lambda s: selected(s) is not None, "Nothing is selected.")
_ON_MODULE = Condition(
    lambda s: isinstance(selected(s), Branch), "Select a module first.", unless_named=True
)
_IN_TREE = Condition(
    lambda s: s.place.listing == "modules", "That is for the list of modules.", unless_named=True
)
_GRAPHING = Condition(shows_graph, "Open the graph first.")
_HAS_MATCHES = Condition(links.has_matches, "Search first, or take a step that has several ways.")
_BOTH_GRAPHS = Condition(
    lambda s: shows_graph(s) and s.place.listing in COMPARISON_TABS, "That is for two graphs."
)
_HAS_SAMPLES = Condition(
    lambda s: (
        (whole := whole_findings(s)) and (len(whole.samples) > 1 or whole.comparison.decoding)
    ),
    "That needs a comparison on several samples.",
)
_ON_SAMPLE = Condition(
    lambda s: isinstance(selected(s), SampleResult), "Select a sample first.", unless_named=True
)
_IN_PAIRS = Condition(lambda s: s.place.listing == "pairs", "That is for the list of pairs.")
_IN_BODY = Condition(lambda s: links.owner_of(s) is not None, "This is the main graph.")
_VIEWING = Condition(views.viewed_values, "Open the values of a tensor first.")
_COMPARING = Condition(lambda s: s.comparing, "Compare with another model first.")
_COMPARED = Condition(findings_of, "No comparison has finished.")
_TWO_MODELS = Condition(
    lambda s: isinstance(s.models.candidate, Document), "Compare with another model first."
)
_HAS_CULPRITS = Condition(
    lambda s: _TWO_MODELS.holds(s) and (findings := findings_of(s)) and len(findings.culprits),
    "That needs two models with a culprit between them.",
)
_EXPORTS = Condition(lambda s: s.models.reference.is_of_export, "That is for two folders.")
_TWO_FILES = Condition(
    lambda s: (
        _TWO_MODELS.holds(s)
        and (s.models.reference.origin is None or _EXPORTS.holds(s))
        and not any(is_lite(document.model.opsets) for document in s.models.documents)
    ),
    "That needs two ONNX models.",
)
_RESTORABLE = Condition(
    lambda s: _TWO_FILES.holds(s) and _HAS_CULPRITS.holds(s),
    "That needs two ONNX models with a culprit between them.",
)
_RECURRENT = Condition(
    lambda s: to_edit(s).summary.ops.keys() & {"RNN", "LSTM", "GRU"},
    "The main graph has no RNN, LSTM or GRU.",
)


def _edit_command(edit: EditCommand) -> Command:
    def has_subject(state: State) -> bool:
        return edit.subject is None or edits.subject_of(state, edit) is not None

    def offer(state: State) -> str:
        return edit.prefill(name_of(edits.subject_of(state, edit)))

    prompt = Prompt(edit.syntax, offer=offer, kind="start", about=edits.about_edited)
    return Command(
        edit.name,
        f"Edit: {edit.name.replace('-', ' ')}",
        edits.editor(edit),
        edit.help,
        when=Condition(has_subject, "Select what to edit first.", unless_named=True),
        short=edit.name.replace("-", " ").capitalize(),
        prompt=None if edit.complete else prompt,
    )


# fmt: off
_GROUPS = {
    "Lists": (
        Command("modules", "Modules", tab_opener("modules"), "a tree, with repeats folded", ("1",)),
        Command("nodes", "Nodes", tab_opener("nodes"), "in the order that they run", ("2",)),
        Command("weights", "Weights", tab_opener("weights"), "largest first", ("3",)),
        Command("search", "Search", links.search, "names, operators, types and sizes",
                ("/", "ctrl+f", "meta+f"),
                prompt=Prompt("Search", "softmax, op:Conv, params>1M", kind="live")),
        Command("plumbing", "Show or hide constants", cursor.toggle_plumbing,
                "and shape arithmetic", (".",), short="Constants"),
        Command("measure", "Measure modules by", views.next_measure,
                "parameters, multiply-accumulates, bytes or time", ("o",), _IN_TREE,
                short="Measure"),
    ),
    "The graph": (
        Command("graph", "Graph", graph.toggle_graph, "in boxes; ↑ ↓ follow edges, Enter unfolds",
                ("V",), terminal_only=True),
        Command("left", "Left", or_else(graph.sideways(-1)), "the other way, or the box beside",
                ("left", "h"), _GRAPHING, terminal_only=True),
        Command("right", "Right", or_else(graph.sideways(1)), "", ("right", "l"), _GRAPHING,
                terminal_only=True),
        Command("next-row", "Next row", cursor.down, "of the culprits, pairs or changes", ("n",),
                _BOTH_GRAPHS, short="Next", terminal_only=True),
        Command("previous-row", "Previous row", cursor.up, "", ("N",), _BOTH_GRAPHS,
                terminal_only=True),
        Command("fold-box", "Fold the frame", or_else(graph.fold_box), "around this box", ("-",),
                _GRAPHING, short="Fold", terminal_only=True),
    ),
    "Moving": (
        Command("up", "Up", or_else(graph.follow(downwards=False), cursor.up), keys=("up", "k")),
        Command("down", "Down", or_else(graph.follow(downwards=True), cursor.down),
                keys=("down", "j")),
        Command("page-up", "Page up", or_else(graph.leap(-1), cursor.page_up),
                keys=("pageup", "ctrl+u")),
        Command("page-down", "Page down", or_else(graph.leap(1), cursor.page_down),
                keys=("pagedown", "ctrl+d", " ")),
        Command("first", "First row", or_else(graph.leap(-inf), cursor.to_first),
                keys=("home", "g")),
        Command("last", "Last row", or_else(graph.leap(inf), cursor.to_last), keys=("end", "G")),
        Command("sample", "Look inside", comparison.open_sample, "this sample", ("enter",),
                _ON_SAMPLE),
        Command("open", "Open", or_else(graph.open_box, comparison.open_row),
                "a module, a body, a function, or a result's place", ("enter",), _SELECTED),
        Command("unfold", "Unfold", cursor.unfold, "a module", ("right", "l"), _ON_MODULE),
        Command("fold", "Fold", cursor.fold, "or go to the module above", ("left", "h"), _IN_TREE),
        Command("back", "Back", cursor.back, keys=("b", "backspace"),
                when=Condition(lambda s: s.behind, "There is no step to go back to.")),
        Command("forward", "Forward", cursor.forward, keys=("f",),
                when=Condition(lambda s: s.ahead, "There is no step to go forward to.")),
        Command("switch-pane", "Switch pane", None, "to scroll the panel", ("tab", "shift+tab"),
                terminal_only=True),
    ),
    "Following the graph": (
        Command("producer", "Producer", links.to_producer, "what feeds this",
                ("p", "left", "h"), _IN_GRAPH),
        Command("consumer", "Consumer", links.to_consumer, "what reads this",
                ("c", "right", "l"), _IN_GRAPH),
        Command("next", "Next way", links.to_alternative, "another producer or consumer",
                ("n",), Condition(lambda s: s.alternatives, "The last step had only one way.")),
        Command("next-match", "Next match", links.match_mover(1), "of the last search", ("n",),
                _HAS_MATCHES),
        Command("previous-match", "Previous match", links.match_mover(-1), "", ("N",),
                _HAS_MATCHES),
        Command("tensors", "Tensors", links.list_tensors,
                "a node's inputs, weights and outputs", ("t",), _ON_NODE),
        Command("upstream", "Upstream", links.list_upstream, "all that feeds this", ("<",),
                _IN_GRAPH),
        Command("downstream", "Downstream", links.list_downstream, "all that depends on this",
                (">",), _IN_GRAPH),
        Command("path", "Path", links.mark_or_path, "mark one end, then the other", ("m",),
                _IN_GRAPH),
        Command("out", "Out", links.go_out, "of a body or a function", ("-",), _IN_BODY),
    ),
    "Values": (
        Command("values", "Values", page_opener("values"),
                "of a weight, or of a tensor in a run", ("v",), _IN_GRAPH),
        Command("slice", "Slice", views.set_slice, "as numpy does", ("z",), _VIEWING,
                Prompt("Slice", "0, 3, :, :", views.slice_text)),
        Command("next-slice", "Next slice", views.slice_mover(1), "such as the next head",
                ("]",), _VIEWING),
        Command("previous-slice", "Previous slice", views.slice_mover(-1), "", ("[",),
                _VIEWING),
        Command("pass", "Pass or call", views.set_pass, "of a loop or a function", ("#",),
                Condition(views.viewed_body, "Open values inside a body or a function first."),
                Prompt("Pass or call", "3, or the name of the call"), short="Pass"),
        Command("worst", "Worst element", views.to_worst, "or a tensor's largest", ("w",),
                _VIEWING, short="Worst"),
        Command("save-values", "Save values", views.save_values, "as .npy or .npz", ("e",),
                _VIEWING, Prompt("Save as", "", file_offer(".npy")), short="Save"),
        Command("inputs", "Set inputs", views.set_inputs, "from .npz, .npy, .json or .pb",
                ("i",), short="Inputs",
                prompt=Prompt("Inputs", "a file, or nothing to generate them",
                               views.inputs_text)),
        Command("dims", "Set dimensions", views.set_dims, "give symbols a size", ("D",),
                short="Dimensions",
                prompt=Prompt("Dimensions", "batch=2", views.dims_text, "start")),
    ),
    "Reports": (
        Command("summary", "Summary", page_opener("summary"), "of the model or the comparison",
                ("s",)),
        Command("docs", "Operator documentation", page_opener("docs"), "for the model's opset",
                ("d",), _HAS_NODE, short="Docs"),
        Command("cost", "Cost", page_opener("cost"), "multiply-accumulates and memory", ("$",)),
        Command("profile", "Profile", page_opener("profile"), "measured time by node", ("T",)),
        Command("layers", "Layers", speed.show_layers, "their types, kernels and errors", ("L",)),
        Command("check", "Check", page_opener("check"), "what is wrong with the model", ("!",)),
        Command("run", "Run", page_opener("run"), "and show the outputs", ("r",)),
        Command("export", "Export drawing", views.export_drawing,
                "of the selection, as .svg, .png or .dot", ("e",), short="Export",
                prompt=Prompt("Draw to", "", file_offer(".svg"))),
        Command("hops", "Set reach", views.set_hops, "how far a drawing or an extract goes",
                prompt=Prompt("Steps from the selection", "", lambda s: str(s.hops))),
        Command("copy", "Copy name", views.copy_name, "", ("y",), _SELECTED),
    ),
    "Comparing": (
        Command("compare", "Compare with", comparison.compare_with, "another model, or an .npz",
                ("=",), prompt=Prompt("Compare with", "a file; Tab completes"),
                short="Compare"),
        Command("culprits", "Culprits", tab_opener("culprits"), "regions that create error",
                ("4",), _COMPARING),
        Command("pairs", "Pairs", tab_opener("pairs"), "tensors and their partners", ("5",),
                _COMPARING),
        Command("changes", "Changes", tab_opener("changes"),
                "static: structure and weights, with no run", ("6",), _TWO_FILES),
        Command("samples", "Samples", tab_opener("samples"), "each one's result, worst first",
                ("7",), _HAS_SAMPLES),
        Command("order", "Sort pairs by", comparison.next_order, "error, created or graph order",
                ("o",), _IN_PAIRS, short="Sort"),
        Command("pair", "Go to pair", comparison.select_pair, "of the selected tensor", ("P",),
                _COMPARED),
        Command("switch-model", "Other model", comparison.switch_model,
                "browse the candidate, or the reference", ("~",), _TWO_MODELS),
        Command("plot", "Plot error", page_opener("plot"), "along the graph", ("E",), _COMPARING),
        Command("file", "Next file", comparison.show_file, "of the two folders", ("Z",), _EXPORTS),
        Command("blame", "Blame", comparison.blame, "restore each culprit, and rank by the gain",
                ("B",), _HAS_CULPRITS),
        Command("repair", "Restore regions", comparison.repair, "write it with the worst undone",
                ("F",), _RESTORABLE, Prompt("Regions, and file", "", comparison.repair_offer)),
        Command("goal", "Repair to a goal", speed.repair_to_goal, "with the cheapest remedies",
                ("M",), _TWO_FILES, Prompt("Goal, and file", "--max-kl 0.05 fixed.onnx",
                                           speed.goal_offer), short="Repair"),
        Command("last-repair", "Last repair", comparison.show_last_repair, "its page again",
                ("W",), Condition(lambda s: s.repaired, "No repair has finished.")),
        Command("reproducer", "Write reproducer", comparison.write_reproducer,
                "a culprit as two small models", (), _RESTORABLE,
                Prompt("Folder", "", lambda s: "reproducer")),
        Command("report", "Write HTML report", comparison.write_report, "a page for a bug report",
                ("H",), _COMPARED, Prompt("Write to", "", lambda s: "report.html"),
                short="Report"),
        Command("stop-comparing", "Stop comparing", comparison.stop_comparing, when=_COMPARING),
    ),
    "Editing": (
        Command("extract", "Extract", edits.extract,
                "keep only this module, path or neighbourhood", ("X",)),
        *map(_edit_command, EDITS),
        Command("unroll", "Edit: unroll", edits.unroll, "turn RNN, LSTM and GRU into steps",
                when=_RECURRENT),
        Command("undo", "Undo", history.undo, keys=("u", "ctrl+z", "meta+z"),
                when=Condition(lambda s: s.undoable, "There is no edit to undo.")),
        Command("redo", "Redo", history.redo, keys=("U", "ctrl+y", "ctrl+Z", "meta+Z"),
                when=Condition(lambda s: s.redoable, "There is no edit to redo.")),
        Command("save", "Save as", edits.save_as, keys=("S",), prompt=Prompt(
                "Save as", "", lambda s: f"{edits.to_save(s).stem}.edited.onnx",
                about=edits.about_saved)),
        Command("compare-original", "Compare with the original", comparison.compare_with_original,
                keys=("O",), when=Condition(lambda s: to_edit(s).original, "Nothing was edited.")),
        Command("reload", "Reload", edits.reload, "read the files again", ("R",),
                Condition(lambda s: any(d.model.path for d in s.models.documents),
                          "The model did not come from a file.")),
    ),
    "Everywhere": (
        Command("close", "Close", endings.close, "a prompt, a page or a list of results",
                ("escape",)),
        Command("cancel", "Cancel", endings.cancel, "the work that is running", ("x",),
                Condition(endings.cancellable, "Nothing is running.")),
        Command("palette", "Commands", None, "find any of these by name", (":", "ctrl+p"),
                terminal_only=True),
        Command("theme", "Light or dark theme", None, keys=("ctrl+t",), terminal_only=True),
        Command("help", "Help", page_opener("help"), keys=("?", "f1")),
        Command("close-help", "Close the help", endings.close, keys=("q",), short="Close",
                when=Condition(lambda s: s.page == "help", "The help is not open.")),
        Command("quit", "Quit", endings.finish, keys=("q", "ctrl+q"), terminal_only=True),
    ),
    # What clicks and prompts send. The session itself carries out "type" and "answer".
    "": (
        Command("select", "Select", links.select),
        Command("select-candidate", "Select", comparison.select_candidate, when=_TWO_MODELS),
        Command("module", "Select a module", links.select_module),
        Command("culprit", "Select a culprit", comparison.select_culprit, when=_COMPARED),
        Command("row", "Select a row", cursor.to_row),
        Command("box", "Select a box", graph.to_box),
        Command("partners", "Select two partners", graph.to_partners),
        Command("triangle", "Fold or unfold a row", cursor.toggle_row),
        Command("move", "Move by rows", cursor.move),
        Command("complete", "Complete a file's name", complete,
                when=Condition(lambda s: s.prompt)),
    ),
}
# fmt: on

COMMANDS = {
    command.name: replace(command, group=group)
    for group, commands in _GROUPS.items()
    for command in commands
}


def command_named(name: str) -> Command:
    if name not in COMMANDS:
        raise UnknownNameError(f"There is no command {name!r}. {did_you_mean(name, COMMANDS)}")
    return COMMANDS[name]


def view_terms(in_notebook: bool) -> AbstractContextManager[None]:
    """A block whose messages name a view's keys, where it has one for the thing."""
    names = ("inputs", "dims", "blame", "profile", "check", "summary", "run", "hops")
    keys = {name: COMMANDS[name].keys[0] for name in names if COMMANDS[name].keys}
    renamed = {"find": COMMANDS["search"].keys[0], "repair": COMMANDS["goal"].keys[0]}
    return caller(shell=not in_notebook, keys=keys | renamed)
