"""The kind of note that changes nothing."""


class Aside(str):
    """A note on how the work was done. JSON keeps it, and a report shows it only when verbose."""

    __slots__ = ()
