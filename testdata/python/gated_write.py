"""Writes a file through an MCP server with the official Python client, as a model would.

When a result says to keep waiting, it does. Time-outs are the client's own.

    python gated_write.py resume|retry FILE COMMAND...
"""

import asyncio
import json
import os
import re
import sys

from mcp import Client, StdioServerParameters


async def main(how: str, path: str, command: str, *args: str) -> None:
    async with Client(StdioServerParameters(command=command, args=list(args), env=dict(os.environ))) as client:
        await client.list_tools()
        name, arguments = "write_file", {"path": path, "content": "approved"}
        while True:
            result = await client.call_tool(name, arguments)
            text = "".join(block.text for block in result.content if block.type == "text")
            print("error:" if result.is_error else "result:", text, flush=True)
            waiting = re.search(r"sayso_resume with (\{.*\})", text)
            if not (result.is_error and waiting):
                return
            if how == "resume":
                name, arguments = "sayso_resume", json.loads(waiting[1])


asyncio.run(main(*sys.argv[1:]))
