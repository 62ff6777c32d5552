"""Sessions that outlast their caller, so that a model which is run again is not loaded again."""

from collections import defaultdict
from typing import Any


class SessionCache:
    """The sessions that were used last, by label. Callers that ask for the same room share it."""

    def __init__(self) -> None:
        self._by_room: defaultdict[int, dict[str, Any]] = defaultdict(dict)

    def take(self, label: str, room: int) -> Any:
        """The session with this label, or None. Either way, there is room to put it back."""
        kept = self._by_room[room]
        session = kept.pop(label, None)
        if len(kept) >= room:
            del kept[next(iter(kept))]
        return session

    def put(self, label: str, room: int, session: Any) -> None:
        self._by_room[room][label] = session
