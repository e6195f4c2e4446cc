"""A classifier for `route` that learns from labelled examples, and answers only what it is sure of."""

import os
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from remit import UsageError, tool
from remit.models import Embedder, LocalEmbedder
from remit.patterns._calibration import Calibration, lowest_threshold

if TYPE_CHECKING:
    from remit.patterns._ridge import Ridge

_COLUMNS = {"category": "route", "label": "route", "intent": "route", "message": "text"}


@dataclass(frozen=True)
class Choice:
    """A classifier's answer. `route` is None if no route fits."""

    route: str | None
    confidence: float = 1.0
    reason: str = ""


class Classifier:
    """`examples` are pairs of a text and its route, which is None for a text that fits no route.

    It answers only where, on examples that were held out, at least `precision` of such answers were right.
    That does not carry over to messages that are unlike the examples, so `calibrate` it with real ones.
    It trains on first use, and keeps the result in the file `cache` if that is given. `tool` is `classify`
    as a read tool, so that a run records the answer.
    """

    def __init__(
        self,
        examples: Iterable[tuple[str, str | None]],
        *,
        precision: float = 0.98,
        embedder: Embedder | None = None,
        cache: str | os.PathLike[str] | None = None,
    ) -> None:
        # A copy that is left in would make its twin look easy when that is held out.
        pairs = {(_folded(text), route): (text, route) for text, route in examples}
        self._examples = [pair for (words, _), pair in pairs.items() if words]
        self.routes = tuple(sorted({route for _, route in self._examples if route is not None}))
        if not self.routes or len({route for _, route in self._examples}) < 2:
            raise UsageError("A classifier needs examples of two routes, or of one route and of none.")
        if not 0 < precision < 1:
            raise UsageError(f"The wanted precision is a fraction such as 0.98, not {precision!r}.")
        self._precision, self._embedder, self._cache = precision, embedder or LocalEmbedder(), cache
        self._model: Ridge | None = None
        self._calibrated: tuple[float, Calibration] | None = None
        self._mutex = threading.Lock()

        def classify(text: str) -> Choice:
            """Which route a text belongs to."""
            return self.classify(text)

        self.tool = tool(effect="read", timeout=600)(classify)

    @classmethod
    def from_csv(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """Read the columns `text` and `route` (or `category`). An empty route means that none fits."""
        from remit.tables import read_table

        rows = read_table(path, ("text", "route"), _COLUMNS)
        spellings: dict[str, str] = {}
        for line, row in rows.items():
            if not row["text"]:
                raise UsageError(f"{path}, row {line}: the text is empty.")
            if (first := spellings.setdefault(row["route"].casefold(), row["route"])) != row["route"]:
                raise UsageError(
                    f"{path}, row {line}: {row['route']!r} is {first!r} above. Use one spelling."
                )
        return cls([(row["text"], row["route"] or None) for row in rows.values()], **options)

    def train(self) -> None:
        """Do now what the first message would otherwise wait for."""
        self._trained()

    def calibrate(
        self, examples: Iterable[tuple[str, str | None]], *, confidence: float = 0.9
    ) -> Calibration:
        """Set the threshold from real messages, to the lowest at which the wanted precision holds.

        If there is none, the classifier answers nothing. This is not kept in `cache`, so do it at each start.

        Args:
            examples: A fair sample of the messages that it will meet, each with its route, or None if no
                route fits. Repeats, and those that it was trained on, are left out.
            confidence: How sure it must be that the precision holds.

        Raises:
            UsageError: Most are training examples, or their routes are not this classifier's.
        """
        if not 0 < confidence < 1:
            raise UsageError(f"The confidence is a fraction such as 0.9, not {confidence!r}.")
        fresh, model, answers = self._unseen(list(examples)), self._trained(), []
        for text, right in fresh:
            route, margin, familiar = model.predict(text)
            if route is not None and familiar:
                answers.append((margin, route == right))
        self._calibrated = lowest_threshold(answers, len(fresh), self._precision, confidence)
        return self._calibrated[1]

    def _unseen(self, examples: list[tuple[str, str | None]]) -> list[tuple[str, str | None]]:
        trained_on = {_folded(text) for text, _ in self._examples}
        fresh = [(text, route) for text, route in examples if _folded(text) not in trained_on]
        if 2 * len(fresh) < len(examples):
            raise UsageError(
                "Most of these are training examples. Calibrate with messages that it has not seen."
            )
        named = {route for _, route in fresh if route}
        spellings = {_folded(route): route for route in self.routes}
        for route in sorted(named - set(self.routes)):
            if _folded(route) in spellings or named.isdisjoint(self.routes):
                raise UsageError(
                    f"{route!r} is not a route. The classifier has: {', '.join(self.routes[:20])}."
                )
        return list({(_folded(text), route): (text, route) for text, route in fresh}.values())

    def classify(self, text: str) -> Choice:
        """The route is None unless the classifier is sure."""
        model = self._trained()
        route, margin, familiar = model.predict(text)
        threshold, precision = model.threshold, model.precision
        basis = "That is not calibrated on real messages."
        if self._calibrated:
            threshold, measured = self._calibrated
            precision, basis = (
                measured.precision or 0,
                f"It was calibrated on {measured.examples:,} messages.",
            )
        if not precision:
            sample = "messages that it was calibrated on" if self._calibrated else "examples"
            return Choice(
                None, 0, f"The {sample} are too few or too mixed to show {self._precision:.0%} precision."
            )
        if route is None or not familiar:
            return Choice(None, 0, "It is like no example of any route.")
        if margin < threshold:
            return Choice(None, 0, f"It is nearest to {route}, but not clearly.")
        return Choice(route, round(precision, 4), f"It is clearly like that route's examples. {basis}")

    def guess(self, text: str) -> str | None:
        """The likeliest route, sure or not."""
        return self._trained().predict(text)[0]

    def _trained(self) -> "Ridge":
        with self._mutex:
            if self._model is None:
                self._embedder.embed(["a"])  # its error names what to install, and NumPy's would not
                from remit.patterns._ridge import Ridge

                self._model = Ridge(self._examples, self._precision, self._embedder, self._cache)
            return self._model


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())
