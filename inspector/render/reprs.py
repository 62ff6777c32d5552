"""How an object shows itself: as HTML in a notebook, and as text when it is printed."""

from pkgutil import resolve_name

from inspector.panels.parts import Panel

# From a class's name to the function in `inspector.panels` that gives its panel. These are
# names, so that showing one result imports none of the others.
_PANELS = {
    "Check": "model.check:check_panel",
    "Comparison": "diff.comparison:comparison_panel",
    "Cost": "model.cost:cost_panel",
    "EditResult": "model.summary:edit_panel",
    "Graph": "model.objects:graph_card",
    "Matches": "model.matches:matches_panel",
    "Model": "model.objects:model_card",
    "Node": "model.objects:node_card",
    "Repair": "diff.repair:repair_panel",
    "Reproducer": "diff.repair:reproducer_panel",
    "Summary": "model.summary:summary_panel",
    "Tensor": "model.objects:tensor_card",
    "Validation": "diff.validation:validation_panel",
}


def html_of(item: object) -> str:
    from inspector.render.html.panels import panel_html, styled

    return styled(panel_html(_panel_of(item)))


def text_of(item: object) -> str:
    from inspector.render.text.panels import plain_text

    return plain_text(_panel_of(item))


def _panel_of(item: object) -> Panel:
    for kind in type(item).__mro__:
        if kind.__name__ in _PANELS:
            panel: Panel = resolve_name(f"inspector.panels.{_PANELS[kind.__name__]}")(item)
            return panel
    raise TypeError(f"No panel shows a {type(item).__name__}.")
