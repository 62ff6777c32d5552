"""The edits as text, for the flags of `edit` and the commands of both front ends."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from inspector.base.errors import InputError
from inspector.base.text import did_you_mean

if TYPE_CHECKING:
    from inspector.edit.result import EditResult
    from inspector.graph.model import Model


@dataclass(frozen=True)
class EditCommand:
    name: str
    # "" for an edit that takes no argument.
    syntax: str
    help: str
    # The kind of selection that it works on. None is the whole model.
    subject: Literal["tensor", "node", "either"] | None = None

    def prefill(self, selected: str) -> str:
        """How the argument starts, for the tensor or node that is selected."""
        if self.subject is None:
            return ""
        return selected + next((mark for mark in ":=" if mark in self.syntax), "")

    @property
    def complete(self) -> bool:
        """Whether `prefill` is the whole argument."""
        return "=" not in self.syntax


EDITS = (
    EditCommand("rename", "OLD=NEW", "rename a tensor, or else a node", "either"),
    EditCommand("rename-node", "NODE=NEW", "rename a node", "node"),
    EditCommand("add-output", "TENSOR", "make a tensor an output", "tensor"),
    EditCommand("remove-output", "TENSOR", "take a tensor off the outputs", "tensor"),
    EditCommand("fix-dim", "SYMBOL=N", "give a free dimension a size"),
    EditCommand("free-dim", "INPUT:AXIS=SYMBOL", "let an axis of an input take any size", "tensor"),
    EditCommand("set-attribute", "NODE:NAME=VALUE", "set an attribute of a node", "node"),
    EditCommand("set-metadata", "KEY=VALUE", "set an entry of the model's metadata"),
    EditCommand("replace-weight", "WEIGHT=FILE.npy", "give a weight new values", "tensor"),
    EditCommand("bypass", "NODE", "remove a node and join its input to its readers", "node"),
    EditCommand("remove-dead-nodes", "", "drop the nodes and weights that no output needs"),
    EditCommand("sort", "", "put each node after those that it reads from"),
)


def apply_edit(model: "Model", name: str, argument: str = "") -> "EditResult":
    """Carry out an edit of the table, with its argument as a user wrote it."""
    # Imported here, because --help reads the table and must not load onnx.
    from inspector.edit.arguments import ACTIONS, MalformedError

    edit = next((edit for edit in EDITS if edit.name == name), None)
    if edit is None:
        raise InputError(f"There is no edit {name!r}. {did_you_mean(name, ACTIONS)}".strip())
    try:
        return ACTIONS[name](model, argument)
    except MalformedError as error:
        raise InputError(f"{name}: cannot read {argument!r}. Write {edit.syntax}.") from error
