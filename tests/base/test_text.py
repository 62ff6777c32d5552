import pytest

from inspector.base.text import listed, share_text, short_count, small_share_text


@pytest.mark.parametrize(
    ("count", "text"),
    [(999, "999"), (999_499, "999 k"), (999_501, "1 M"), (1.5e15, "1.5 P"), (2e18, "2 E")],
)
def test_a_count_is_short_at_any_size(count, text):
    assert short_count(count) == text


def test_a_long_list_ends_in_a_count():
    assert (listed("abc"), listed("abcde")) == ("a, b, c", "a, b, c and 2 more")


@pytest.mark.parametrize(
    ("share", "decimals", "text"),
    [
        (0.256, 0, "26%"),
        (1, 0, "100%"),
        (0.998, 0, ">99%"),
        (0.9998, 1, ">99.9%"),
        (-1e-3, 0, "0%"),
    ],
)
def test_only_a_whole_share_is_100_percent(share, decimals, text):
    assert share_text(share, decimals) == text


def test_a_small_share_does_not_read_as_nothing():
    assert list(map(small_share_text, (0.25, 0.003, 2e-7))) == ["25%", "0.3%", "0.00002%"]
