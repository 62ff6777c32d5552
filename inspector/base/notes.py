"""The kinds of warning and note that are not shown everywhere."""


class Aside(str):
    """A note on how the work was done. JSON keeps it, and a report shows it only when verbose."""

    __slots__ = ()


class Private(str):
    """It may quote any of the user's files, titles or cells. A page for strangers leaves it out."""

    __slots__ = ()


class PrivateAside(Private, Aside):
    __slots__ = ()


def private(text: str) -> Private:
    return PrivateAside(text) if isinstance(text, Aside) else Private(text)
