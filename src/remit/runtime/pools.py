"""How much of each pool is used."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial

from remit.controls.pools import Pool
from remit.journal import pools
from remit.journal.store import Store
from remit.models.usage import Usage


@dataclass(frozen=True)
class PoolUsage:
    """One limit of a pool's present allowance. Calls in flight count at their reservation."""

    name: str
    period: str | None
    """The day or month in UTC, if it has one."""
    subject: str | None
    dimension: str
    """As in `Budget`: "usd", "tokens" or "model_calls"."""
    limit: Decimal
    used: Decimal
    left: Decimal


async def usage_of(store: Store, known: Sequence[Pool], subject: str | None, most: int) -> list[PoolUsage]:
    """With no `subject`, a pool that is for each subject has its `most` fullest."""
    found = []
    for pool in known:
        key = pool._key(subject)
        for dimension, limit in pool.budget.limits.items():
            if "subject" in pool.per and subject is None:
                fields = ("input_tokens", "output_tokens") if dimension == "tokens" else (dimension,)
                read = partial(pools.fullest, key=key, fields=fields, most=most)
                spent = await store.db.run(read, writes=False) or [("", Usage())]
            else:
                spent = [(key[2], Usage.from_json(await pools.spent(store, key)))]
            for whose, usage in spent:
                used = Decimal(getattr(usage, dimension))
                left = max(limit - used, Decimal(0))
                found.append(
                    PoolUsage(pool.name, key[1] or None, whose or None, dimension, Decimal(limit), used, left)
                )
    return found
