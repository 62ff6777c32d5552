"""Lets a result show itself. That takes an import that goes against the layers."""


class Displayed:
    """An object that `inspector.render.reprs` has a panel for."""

    __slots__ = ()

    def _repr_html_(self) -> str:
        from inspector.render.reprs import html_of

        return html_of(self)


class Report(Displayed):
    """A result that prints as the command line would print it."""

    __slots__ = ()

    def __str__(self) -> str:
        from inspector.render.reprs import text_of

        return text_of(self)
