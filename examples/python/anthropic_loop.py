"""A plain Anthropic SDK loop with a gated tool. Kill it while it waits, start it again, and it carries on."""

import json
import sys
from pathlib import Path
from typing import Any

import anthropic

import sayso


@sayso.tool
def refund(order: str, cents: int) -> str:
    """Refund an order."""
    print(f"refunding {cents} cents on {order}, idempotency key {sayso.call_id()}", flush=True)
    return f"refunded {cents} cents"


REFUND: anthropic.types.ToolParam = {
    "name": "refund",
    "description": "Refund an order.",
    "input_schema": {
        "type": "object",
        "properties": {"order": {"type": "string"}, "cents": {"type": "integer"}},
        "required": ["order", "cents"],
    },
}

client = anthropic.Anthropic()
saved = Path("conversation.json")
messages: list[Any] = json.loads(saved.read_text()) if saved.exists() else [{"role": "user", "content": sys.argv[1]}]

while True:
    if messages[-1]["role"] == "user":
        reply = client.messages.create(model="claude-sonnet-5-5", max_tokens=1024, tools=[REFUND], messages=messages)
        messages.append({"role": "assistant", "content": [block.to_dict() for block in reply.content]})
        # Saved before any tool runs, so that a restart finds the same calls under the same ids.
        saved.with_suffix(".new").write_text(json.dumps(messages))
        saved.with_suffix(".new").replace(saved)

    blocks, results = messages[-1]["content"], []
    for block in blocks:
        if block["type"] == "tool_use":
            with sayso.options(key=block["id"]):
                results.append({"type": "tool_result", "tool_use_id": block["id"], "content": refund(**block["input"])})
    if not results:
        break
    messages.append({"role": "user", "content": results})

print("".join(block["text"] for block in blocks if block["type"] == "text"))
saved.unlink()
