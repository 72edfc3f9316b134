"""A LangGraph agent with a gated tool."""

import sys

from langchain.chat_models import init_chat_model
from langchain_core.messages import AnyMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

import sayso


@tool
@sayso.tool(options=lambda args: {"requester": args["config"]["configurable"]["user"]})
def refund(order: str, cents: int, config: RunnableConfig) -> str:
    """Refund an order."""
    print(f"refunding {cents} cents on {order}, idempotency key {sayso.call_id()}", flush=True)
    return f"refunded {cents} cents"


model = init_chat_model("anthropic:claude-sonnet-5-5", max_tokens=1024).bind_tools([refund])


def think(state: MessagesState) -> dict[str, list[AnyMessage]]:
    return {"messages": [model.invoke(state["messages"])]}


graph = StateGraph(MessagesState)
graph.add_node("think", think)
graph.add_node("tools", ToolNode([refund]))
graph.add_edge(START, "think")
graph.add_conditional_edges("think", tools_condition)
graph.add_edge("tools", "think")

state = graph.compile().invoke({"messages": [HumanMessage(sys.argv[1])]}, {"configurable": {"user": "sam"}})
print(state["messages"][-1].text)
