// Writes a file through an MCP server with an official TypeScript client, as a
// model would: when a result says to keep waiting, it does. Time-outs are the client's own.
//
//   node gated-write.mjs 1|2 resume|retry FILE COMMAND...
const [major, how, path, command, ...args] = process.argv.slice(2);
const { Client } = await import(major === "1" ? "@modelcontextprotocol/sdk/client/index.js" : "@modelcontextprotocol/client");
const { StdioClientTransport } = await import(
  major === "1" ? "@modelcontextprotocol/sdk/client/stdio.js" : "@modelcontextprotocol/client/stdio"
);

const client = new Client({ name: "typescript-" + major, version: "1" });
await client.connect(new StdioClientTransport({ command, args, env: process.env }));
await client.listTools();
const write = { name: "write_file", arguments: { path, content: "approved" } };
for (let request = write; ; ) {
  const result = await client.callTool(request);
  console.log(result.isError ? "error:" : "result:", result.content[0].text);
  const waiting = result.isError && result.content[0].text.match(/sayso_resume with (\{.*\})/);
  if (!waiting) break;
  if (how === "resume") request = { name: "sayso_resume", arguments: JSON.parse(waiting[1]) };
}
await client.close();
