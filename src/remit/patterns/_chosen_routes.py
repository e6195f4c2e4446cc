"""The routes that people chose in past runs, as examples for a classifier."""

from datetime import datetime

from remit import Node, Runtime, UsageError
from remit.patterns._route import QUESTION

_PAGE = 200


async def chosen_routes(
    runtime: Runtime, *, workflow: str | None = None, name: str | None = None, since: datetime | None = None
) -> list[tuple[str, str | None]]:
    """Collect the routes that people chose in past runs, as examples for a `Classifier`.

    If the chosen route declined a text, the text is paired with the route that a person chose next, or is
    left out if there was none. An input that is not text is left out too.

    Args:
        runtime: The runtime whose store is read.
        workflow: Read only the runs of the workflow with this name.
        name: Read only the `route` step with this name, for a workflow that has several.
        since: Read only the runs that began at or after this moment.

    Returns:
        Pairs of a text that a `route` step put to a person and the route that they chose, newest run first.

    Raises:
        UsageError: `workflow` or `name` is not text.
    """
    if not all(each is None or isinstance(each, str) for each in (workflow, name)):
        raise UsageError('`workflow` and `name` are names, such as workflow="support".')
    found: list[tuple[str, str | None]] = []
    before = None
    while runs := await runtime.runs(workflow=workflow, since=since, limit=_PAGE, before=before):
        for run in runs:
            routers = (each for each in (await runtime.trace(run.id)).walk() if each.kind == "route")
            found += filter(None, (_choice_in(each) for each in routers if name in (None, each.name)))
        before = runs[-1].id
    return found


def _choice_in(router: Node) -> tuple[str, str] | None:
    chosen = None
    for node in router.children:
        if node.kind == "escalation" and node.message.startswith(QUESTION) and "decision" in node.details:
            text = node.details["request"]["details"]["facts"]["input"]
            chosen = (text, node.details["decision"]["choice"]) if isinstance(text, str) else None
        elif chosen and node.kind == "note" and node.message.startswith(f"{chosen[1]} declined it"):
            chosen = None
    return chosen
