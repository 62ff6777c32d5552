"""Random graphs match their equal rewrites, and one changed node is one true fault."""

import pytest

from tests.random_pairs import wrong_answers

# Each of these draws a kind of pair that is easy to get wrong.
HARD = [20, 21, 53, 62, 254, 271, 582, 690, 691, 718, 834, 853, 1012, 1026, 1154, 1376, 1409]
# Passes whose regions end at different nodes, around one changed operator.
HARD += [1626, 1848]
# A tensor looks like one beyond the borders of later passes, and an Identity like a loop's start.
HARD += [31789, 40154]


@pytest.mark.parametrize("seed", [*range(8), *HARD])
def test_no_answer_is_wrong(seed):
    assert wrong_answers(seed) == []
