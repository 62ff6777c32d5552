"""Sessions that outlast their caller, so that a model which is run again is not loaded again."""

from collections import defaultdict
from typing import Any

from inspector.runtime.worker.sessions import open_session


class Shelf:
    """The sessions that were used last. Callers that ask for the same room share it."""

    def __init__(self) -> None:
        self._by_room: defaultdict[int, dict[tuple[bytes, str], Any]] = defaultdict(dict)

    def session(self, model: bytes, settings: dict[str, Any], room: int) -> Any:
        """A session, which is kept until `room` others have been asked for."""
        kept, key = self._by_room[room], (model, repr(settings))
        session = kept.pop(key, None)
        if len(kept) >= room:
            del kept[next(iter(kept))]
        kept[key] = session or open_session(model, **settings)
        return kept[key]
