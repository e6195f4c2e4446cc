"""The built-in TechNova desk, as the demo sets it up and as later commands find it again."""

import hashlib
import re
import secrets
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from remit import Run, Runtime
from remit.cli.connection import Connection
from remit.cli.failure import Failure
from remit.cli.output import err
from remit.models.local import LocalModel
from remit.models.names import model_named

if TYPE_CHECKING:
    from remit.technova import Shop

_KEY = "remit_demo"
_SHOP = re.compile(r"technova-shop(-[0-9a-f]{8})?\.db")


@dataclass(frozen=True)
class Desk:
    """`shop` is the name of a file beside the store, and `model` is a model string."""

    shop: str
    model: str

    @classmethod
    def new(cls, model: str, *, fresh_shop: bool, data: Path | None = None) -> Self:
        model_named(model)
        if data:  # one shop for each folder, so that its payouts last
            return cls(f"technova-shop-{hashlib.sha256(bytes(data.resolve())).hexdigest()[:8]}.db", model)
        return cls(f"technova-shop-{secrets.token_hex(4)}.db" if fresh_shop else "technova-shop.db", model)

    @classmethod
    def of(cls, run: Run[Any]) -> Self | None:
        """The desk that started this run, or None if the demo did not."""
        if not is_demo(run):
            return None
        match run.context[_KEY]:
            case {"shop": str(shop), "model": str(model)} if _SHOP.fullmatch(shop):
                return cls(shop, model)
        raise Failure(
            f"Run {run.id} does not name a demo shop and a model, "
            "so the demo cannot continue it. Start a new demo."
        )

    def context(self, customer: str) -> dict[str, Any]:
        return {"customer": customer, _KEY: asdict(self)}

    def open(self, connection: Connection, *, create: bool = False, data: Path | None = None) -> "Shop":
        """Load the model, open the shop, and give the connection a runtime with the desk's code."""
        from remit.technova import Shop, agent_support, support

        path = connection.folder / self.shop
        if not (create or path.is_file()):  # a new shop would have forgotten what this run has paid
            raise Failure(f"This run's shop is missing. Put it back at {path}.")
        shop, model = Shop(path, data), model_named(self.model)
        if isinstance(model, LocalModel):
            err.say(f"Loading {model.name} …", "dim")
            model.load()
        desks = [support, agent_support]
        connection.use(Runtime(connection.location, desks, deps=shop, models=model, strict=True))
        return shop


def is_demo(run: Run[Any]) -> bool:
    return isinstance(run.context, dict) and _KEY in run.context
