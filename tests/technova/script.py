"""A scripted stand-in for the desk's model, for tests only. It goes by keywords."""

import re

from remit.testing import ScriptedModel

ROUTES = {
    "fraud": "hacked|fraud|never placed",
    "order_status": "where|status",
    "refund_or_damage": "refund|damaged|broken|replace|money back",
    "technical": "how do i|freez",
    "complaint": "rude|awful",
}


def router(text):
    return next((name for name, words in ROUTES.items() if re.search(words, text.lower())), "unclear")


def reader(text):
    if re.search("replace|new one", text.lower()):
        return "replacement"
    return "refund" if re.search("refund|money back", text.lower()) else "nothing"


def drafter(text):
    return "Thank you for getting in touch. " + text.rpartition("Facts: ")[2]


def desk_model(**agents):
    """A keyword replaces that agent's script with a fixed reply, or with a function of its input."""
    scripts = {"router": router, "reader": reader, "drafter": drafter} | agents

    def respond(request):
        script = scripts[request.agent]
        return script(request.messages[0].text) if callable(script) else script

    return ScriptedModel(respond)
