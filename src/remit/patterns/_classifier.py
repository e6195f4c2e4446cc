"""A classifier for `route` that learns from labelled examples, and answers only what it is sure of."""

import os
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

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
    """The name of the route, or None if no route fits."""
    confidence: float = 1.0
    """From 0 to 1. `route` compares it with its `min_confidence`."""
    reason: str = ""
    """Why, for the trace."""


class Classifier:
    """A classifier for `route` that learns from labelled examples, and answers only when it is sure.

    It answers only where, on examples that were held out, at least `precision` of such answers were right.
    That does not carry over to messages that are unlike the examples, so `calibrate` it with real ones. It
    trains on first use.

    Args:
        examples: Pairs of a text and its route. The route is None for a text that fits no route.
        precision: The share of its answers that must be right, above 0 and below 1.
        embedder: What turns texts into vectors. The default is `LocalEmbedder()`.
        cache: A file in which to keep the result of training. With None, each process trains again.

    Attributes:
        routes: The names of the routes in the examples, sorted.
        tool: `classify` as a read tool, so that a run records the answer.

    Raises:
        UsageError: The examples do not cover two routes, or one route and None. Or `precision` is out of
            range.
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
            raise UsageError(
                "A classifier needs examples of two routes, or of one route and of none. "
                f"These have the routes {list(self.routes)}. Add examples of another route, "
                "or texts that fit no route, paired with None."
            )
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
    def from_csv(
        cls,
        path: str | os.PathLike[str],
        *,
        precision: float = 0.98,
        embedder: Embedder | None = None,
        cache: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Make a classifier from the examples in a CSV file.

        Args:
            path: A file with the columns `text` (or `message`) and `route` (or `category`, `label` or
                `intent`). An empty route means that none fits.
            precision: The share of its answers that must be right, above 0 and below 1.
            embedder: What turns texts into vectors. The default is `LocalEmbedder()`.
            cache: A file in which to keep the result of training. With None, each process trains again.

        Returns:
            The classifier, which trains on first use.

        Raises:
            UsageError: The file cannot be read or lacks a column, a text is empty, a route is spelt in two
                ways, or there are too few routes.
        """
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
        examples = [(row["text"], row["route"] or None) for row in rows.values()]
        return cls(examples, precision=precision, embedder=embedder, cache=cache)

    def train(self) -> None:
        """Train now, so that the first message does not have to wait. This blocks.

        Raises:
            ModelError: The embedding model cannot be loaded.
        """
        self._trained()

    def calibrate(
        self, examples: Iterable[tuple[str, str | None]], *, confidence: float = 0.9
    ) -> Calibration:
        """Set the threshold for answering to the lowest at which `precision` holds on real messages.

        If there is no such threshold, the classifier answers nothing. The result is not kept in `cache`, so
        call this at each start.

        Args:
            examples: A fair sample of the messages that it will meet, each with its route, or None if no
                route fits. Repeats, and messages that it was trained on, are left out.
            confidence: How sure it must be that the precision holds, above 0 and below 1.

        Returns:
            The precision and coverage to expect on messages like these.

        Raises:
            UsageError: Most of the messages are training examples, their routes are not this classifier's, or
                `confidence` is out of range.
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
        """Find a text's route, if the classifier is sure of it. This blocks, so use `tool` in a workflow.

        Args:
            text: The message to classify.

        Returns:
            A `Choice` whose `confidence` is the measured precision. If the classifier is not sure, its
            `route` is None and its `reason` says why.
        """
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
        """Find a text's likeliest route, whether or not the classifier is sure of it.

        Args:
            text: The message to classify.

        Returns:
            The route's name, or None if the text is most like the examples that fit no route.
        """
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
