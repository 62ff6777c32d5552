"""What a repair did, and what a reproducer holds."""

import json

from inspector.base.text import plural, short_bytes
from inspector.diff.results import Repair, Reproducer
from inspector.panels.figures import error_span, share_text
from inspector.panels.parts import Fields, Line, Notice, Panel, Part, Span, Words

_ARROW = Span(" → ", "muted")


def repair_panel(repair: Repair) -> Panel:
    errors = error_span(repair.error_before), _ARROW, error_span(repair.error_after)
    gain = Span(f"  {share_text(repair.recovered)} recovered", "good")
    sizes = short_bytes(repair.bytes_before), _ARROW, short_bytes(repair.bytes_after)
    rows: list[tuple[str, Words]] = [
        ("error", (*errors, gain) if repair.recovered > 0 else errors),
        ("size", sizes),
    ]
    parts: list[Part] = [Fields(tuple(rows))]
    if repair.nodes_to_exclude:
        listed = json.dumps(repair.nodes_to_exclude, ensure_ascii=False)
        parts += [Line(), Line(("nodes_to_exclude=", Span(listed, "name")))]
    if repair.recovered < 0.5 and repair.error_before:
        advice = " If many ranges saturate or are too wide, calibrate again on real inputs."
        advice *= bool(repair.nodes_to_exclude)
        parts.append(Notice(f"Most of the error is left. Restore more regions.{advice}"))
    restored = f"  {plural(len(repair.restored), 'region')} restored"
    return Panel((f"Wrote {repair.path}", Span(restored, "muted")), tuple(parts))


def reproducer_panel(reproducer: Reproducer) -> Panel:
    gist = Span("  the culprit as two small models, with their inputs", "muted")
    return Panel((f"Wrote {reproducer.folder}", gist), (Line(reproducer.command),))
