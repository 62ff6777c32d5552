import numpy as np
from onnx.helper import make_node

from inspector.analysis.values.pair import pair_values
from inspector.analysis.values.tensor import tensor_values
from inspector.graph.loader import load
from inspector.panels.parts import HeatMap, Histogram, Line, Plot, SideBySide, Table, spans
from inspector.panels.values.viewer import values_panel
from inspector.render.text.panels import plain_text
from tests.support.building import make_model

COUNTING = np.arange(2 * 3 * 20 * 30, dtype=np.float32).reshape(2, 3, 20, 30)


def computed(array):
    model = load(make_model([make_node("Relu", ["x"], ["y"])], {"x": None}, {"y": None}))
    return tensor_values(model.tensor("y"), {"y": array})


def parts_of(panel, kind):
    return [part for part in panel.parts if isinstance(part, kind)]


def cells(panel):
    return [[spans(cell)[0] for cell in row] for row in parts_of(panel, Table)[0].rows]


def numbers(panel):
    return [[float(cell.text) for cell in row[1:] if cell.text] for row in cells(panel)]


def test_the_heat_map_and_the_grid_show_the_slice():
    panel = values_panel(computed(COUNTING), "1, :, 4, 10:2:-2")
    expected = COUNTING[1, :, 4, 10:2:-2].tolist()
    assert list(map(list, parts_of(panel, HeatMap)[0].rows)) == expected
    assert numbers(panel) == expected


def test_a_small_screen_shows_the_slice_before_the_histogram():
    def pictures(columns):
        panel = values_panel(computed(COUNTING), "", columns)
        return [type(part) for part in parts_of(panel, HeatMap | Histogram)]

    assert pictures(6) == [HeatMap, Histogram]
    assert pictures(8) == [Histogram, HeatMap]


def test_links_step_through_the_leading_axes():
    lines = parts_of(values_panel(computed(COUNTING)), Line)
    links = [span.action.argument for line in lines for span in spans(line.words) if span.action]
    assert links == ["1, 0, :, :", "1, 0, :, :", "0, 2, :, :", "0, 1, :, :"]


def test_one_element_is_marked_among_its_neighbours():
    panel = values_panel(computed(COUNTING), "1, 2, 19, 15")
    marked = [float(cell.text) for row in cells(panel) for cell in row if cell.tone == "warning"]
    assert marked == [COUNTING[1, 2, 19, 15]]
    assert numbers(panel) == COUNTING[1, 2, 8:, 11:19].tolist()


def test_a_vector_is_plotted_and_wraps():
    panel = values_panel(computed(np.arange(6.0)[None]), columns=4)
    assert [point.value for point in parts_of(panel, Plot)[0].points] == [0, 1, 2, 3, 4, 5]
    assert numbers(panel) == [[0, 1, 2, 3], [4, 5]]


def test_an_attention_mask_does_not_set_the_colours():
    scores = np.float32([[1, 2, np.finfo(np.float32).min], [3, 4, 5]])
    panel = values_panel(computed(scores))
    assert [(part.low, part.high) for part in parts_of(panel, HeatMap)] == [(1, 5)]
    assert "off the scale" in plain_text(panel, 200)


def test_quantised_values_stand_beside_real_ones():
    weights = {"w": np.uint8([[10, 14]]), "scale": np.float32(0.5), "zero": np.uint8(12)}
    node = make_node("DequantizeLinear", list(weights), ["y"])
    model = load(make_model([node], {}, {"y": None}, weights))
    panel = values_panel(tensor_values(model.tensor("w")))
    assert [[cell.text for cell in row[1:]] for row in cells(panel)] == [
        ["stored", "10", "14"],
        ["real", "-1", "1"],
    ]


def test_a_pair_shares_one_scale_and_leads_to_its_worst_element():
    candidate = COUNTING.copy()
    candidate[1, 1, 7, 9] -= 2
    pair = pair_values("a", "b", COUNTING, candidate)
    panel = values_panel(pair, ", ".join(map(str, pair.worst_element)))
    *shared, magnified = (side.parts[0] for side in parts_of(panel, SideBySide)[0].panels)
    assert {(side.low, side.high) for side in shared} == {(-2, COUNTING[1, 1].max())}
    assert (magnified.low, magnified.rows[7][9]) == (-2, -2)
    marked = [cell.text for row in cells(panel) for cell in row if cell.tone == "warning"]
    assert marked == ["2619", "2617", "-2"]
