"""What `Runtime.stream` yields."""

from remit.runtime.stream import Asked, Ended, Event, Finished, Noted, Started, TextDelta

__all__ = ["Asked", "Ended", "Event", "Finished", "Noted", "Started", "TextDelta"]
