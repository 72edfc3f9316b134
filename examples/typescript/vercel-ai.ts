// A Vercel AI SDK agent with a gated tool.

import { anthropic } from "@ai-sdk/anthropic";
import { generateText, isStepCount, tool } from "ai";
import * as sayso from "sayso";
import { z } from "zod";

const Refund = z.object({ order: z.string(), cents: z.int() });

const refund = tool({
  description: "Refund an order.",
  inputSchema: Refund,
  execute: sayso.tool(
    "refund",
    ({ order, cents }: z.infer<typeof Refund>) => {
      console.log(`refunding ${cents} cents on ${order}, idempotency key ${sayso.callId()}`);
      return `refunded ${cents} cents`;
    },
    { schema: z.toJSONSchema(Refund) },
  ),
});

const { text } = await sayso.withOptions({ requester: "sam" }, () =>
  generateText({ model: anthropic("claude-sonnet-5-5"), tools: { refund }, stopWhen: isStepCount(10), prompt: process.argv[2] ?? "" }),
);
console.log(text);
