from hypothesis import given
from hypothesis import strategies as st

from inspector.panels.model.lanes import lane_lines

GRAPHS = st.integers(1, 12).flatmap(
    lambda count: st.tuples(
        *(st.sets(st.integers(0, n - 1), max_size=3) if n else st.just(set()) for n in range(count))
    )
)


def test_a_residual_connection():
    assert lane_lines([set(), {0}, {1}, {0, 2}]) == ["●  ", "├─●", "│ ●", "●─╯"]


def test_strangers_are_not_stacked():
    assert lane_lines([set(), set()]) == ["●  ", "  ●"]


def test_an_edge_that_points_back_is_left_out():
    assert lane_lines([{1}, {0}]) == ["●", "●"]


def traced(lines, row, column):
    """The node that a lane comes from, as an eye would follow it up."""
    while row > 0 and lines[row - 1][column] in "│├┤┼●":
        row -= 1
        if lines[row][column] == "●":
            return {row}
    return set()


@given(GRAPHS)
def test_the_edges_can_be_read_back_from_the_picture(sources):
    lines = lane_lines(sources)
    for row, line in enumerate(lines):
        joined = [column for column, mark in enumerate(line) if mark in "●├┤┼╰╯┴"]
        assert set().union(*(traced(lines, row, column) for column in joined)) == sources[row]
