"""An OpenAI Agents SDK agent with a gated tool."""

import sys
from dataclasses import dataclass

from agents import Agent, RunContextWrapper, Runner, function_tool

import sayso


@dataclass
class Session:
    user: str


@function_tool
@sayso.tool(options=lambda args: {"requester": args["run"].context.user})
async def refund(run: RunContextWrapper[Session], order: str, cents: int) -> str:
    """Refund an order."""
    print(f"refunding {cents} cents on {order}, idempotency key {sayso.call_id()}", flush=True)
    return f"refunded {cents} cents"


result = Runner.run_sync(Agent(name="billing", tools=[refund]), sys.argv[1], context=Session(user="sam"))
print(result.final_output)
