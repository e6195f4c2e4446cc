"""A bare two-node graph, which does less than `create_agent`, with DeltaChannel and durability="sync"."""

from contextlib import asynccontextmanager, nullcontext
from typing import Annotated, TypedDict

import world
from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.graph.message import _messages_delta_reducer
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt


class State(TypedDict):
    """Few snapshots suit running and storage."""

    messages: Annotated[list, DeltaChannel(_messages_delta_reducer, snapshot_frequency=1000)]


class ResumedState(TypedDict):
    """The default number suits resuming."""

    messages: Annotated[list, DeltaChannel(_messages_delta_reducer)]


async def reply(messages):
    calls = await world.calls(messages[0].content, len(messages) // 2)
    return AIMessage(
        "" if calls else "Done.", tool_calls=[{"id": i, "name": n, "args": a} for i, n, a in calls]
    )


async def model(state):
    return {"messages": [await reply(state["messages"])]}


async def review(state):
    interrupt("Go on?")


@asynccontextmanager
async def compiled(store, tool, *, approves=False, ends_waiting=False):
    async def route(state):
        if state["messages"][-1].tool_calls:
            return "review" if approves else "tools"
        return "review" if ends_waiting else END

    graph = (
        StateGraph(ResumedState if ends_waiting else State)
        .add_node(model)
        .add_node(review)
        .add_node("tools", ToolNode([tool]))
    )
    graph.add_edge(START, "model").add_conditional_edges("model", route).add_edge("tools", "model")
    graph.add_edge("review", "tools" if approves else END)
    async with AsyncSqliteSaver.from_conn_string(store) if store else nullcontext() as saver:
        app = graph.compile(checkpointer=saver)

        def invoke(input, id="run"):
            input = {"messages": [HumanMessage(input)]} if isinstance(input, str) else input
            config = {"configurable": {"thread_id": id}, "recursion_limit": 10_000}
            return app.ainvoke(input, config, durability="sync" if store else None)

        yield invoke


@asynccontextmanager
async def looper(store):
    async with compiled(store, world.fetch) as invoke:

        async def run(id, turns):
            return (await invoke(str(turns), id))["messages"][-1].content

        yield run


@asynccontextmanager
async def resumer(store):
    async with compiled(store, world.fetch, ends_waiting=True) as invoke:

        async def start(id, turns):
            return (await invoke(str(turns), id))["__interrupt__"][0].id

        async def resume(id, question):
            return (await invoke(Command(resume={question: True}), id))["messages"][-1].content

        yield start, resume


class Pages(TypedDict):
    left: int
    text: str


@asynccontextmanager
async def waiter(store):
    async def read(state):
        return {"left": state["left"] - 1, "text": await world.fetch(state["left"])}

    async def route(state):
        return "read" if state["left"] else END

    graph = StateGraph(Pages).add_node(read).add_node(review)
    graph.add_edge(START, "read").add_edge("read", "review").add_conditional_edges("review", route)
    async with AsyncSqliteSaver.from_conn_string(store) as saver:
        app = graph.compile(checkpointer=saver)

        async def answer_all(id, count):
            answered = 0
            config = {"configurable": {"thread_id": id}}
            state = await app.ainvoke({"left": count}, config, durability="sync")
            while "__interrupt__" in state:
                answer = Command(resume={state["__interrupt__"][0].id: "Yes."})
                state = await app.ainvoke(answer, config, durability="sync")
                answered += 1
            return answered

        yield answer_all


@asynccontextmanager
async def payer(store):
    async with compiled(store, world.pay, approves=True) as invoke:

        async def start():
            return (await invoke("pay"))["__interrupt__"][0].id

        async def recover(id):
            await invoke(None)

        yield start, lambda id: invoke(Command(resume={id: True})), recover


@asynccontextmanager
async def chatter(store):
    async def answer(state):
        return {"messages": [AIMessage(world.chat_reply(state["messages"]))]}

    graph = StateGraph(ResumedState).add_node(answer).add_edge(START, "answer").add_edge("answer", END)
    async with AsyncSqliteSaver.from_conn_string(store) as saver:
        app, config = graph.compile(checkpointer=saver), {"configurable": {"thread_id": "chat"}}

        async def send(text):
            said = await app.ainvoke({"messages": [HumanMessage(text)]}, config, durability="sync")
            return said["messages"][-1].content

        yield send


class Instant(BaseChatModel):
    _llm_type = "instant"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, **options):
        raise NotImplementedError

    async def _agenerate(self, messages, **options):
        return ChatResult(generations=[ChatGeneration(message=await reply(messages))])


def plain(tool):
    return lambda task: create_agent(Instant(), [tool]).ainvoke({"messages": [task]})


async def team(limit):
    middleware = [ModelCallLimitMiddleware(run_limit=limit)]
    worker = create_agent(Instant(), [world.fetch], middleware=middleware)

    async def helper(task: str) -> str:
        """Do a part."""
        return (await worker.ainvoke({"messages": [task]}))["messages"][-1].content

    await create_agent(Instant(), [helper], middleware=middleware).ainvoke({"messages": ["lead"]})
