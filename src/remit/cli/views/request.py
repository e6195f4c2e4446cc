"""A request, with all that a person needs to decide it."""

from remit import Request
from remit.cli.connection import Connection
from remit.cli.output import Advice, out
from remit.cli.views import layout
from remit.display import words
from remit.display.requests import sections
from remit.display.words import as_text


def draw(request: Request, *, numbered: bool = False) -> None:
    shown, details = sections(request)
    calls, recommended = request.details.get("calls", {}), request.details.get("recommended")
    kind = request.kind.replace("_", " ").capitalize()
    out.line((f"{kind} {request.id}", "bold yellow"), (f"  in {request.run_id}", "dim"))
    out.say(request.message, "bold", lead=("  ", ""))
    out.line()

    if request.tool:
        details = {"call": words.call(request.tool, request.arguments or {}), **details}
    if request.audience:
        details["for"] = request.audience
    if request.deadline:
        details["deadline"] = f"{words.moment(request.deadline)}, and then: {request.fallback}"
    for title, content in shown.items():
        out.say(title, "bold", lead=("  ", ""))
        if isinstance(content, dict):
            layout.fields(content, 4)
        else:
            out.say(as_text(content), lead=("    ", ""))
    layout.fields({name.replace("_", " ").capitalize(): each for name, each in details.items()}, 2, "bold")

    out.say("Options", "bold", lead=("  ", ""))
    for number, option in enumerate(request.options, 1):
        lead = f"    {number}. " if numbered else "    "
        out.line((lead, "dim"), (option, "cyan"), ("  (recommended)" * (option == recommended), "green"))
        if call := calls.get(option):
            out.say(words.call(call["tool"], call["arguments"]), lead=(" " * (len(lead) + 2), ""))


def how_to_decide(connection: Connection, request: Request) -> Advice:
    if request.kind == "question":
        command = connection.command("decide", request.id, "answer", options=["--value", "YOUR ANSWER"])
        return "To answer it:", command
    if recommended := request.details.get("recommended"):
        command = connection.command("decide", request.id, recommended)
        return "To decide it as recommended (or put in another option):", command
    commands = (connection.command("decide", request.id, option) for option in request.options)
    edits = (
        " (add --edit NAME=VALUE to change the call)"
        if request.kind == "approval" and request.arguments
        else ""
    )
    return f"To decide it, run one of these{edits}:", *commands


def draw_all(connection: Connection, requests: list[Request]) -> None:
    for number, request in enumerate(requests):
        if number:
            out.line()
        draw(request)
        out.line()
        out.advise(how_to_decide(connection, request))
