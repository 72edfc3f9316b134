# sayso's config. Check it with `sayso policy check`.

# The built-in agent, for `sayso run` and the thread API of `sayso serve`.
# Without a model, the one whose key is set is used: ANTHROPIC_API_KEY or OPENAI_API_KEY.
agent:
  # model: anthropic/claude-sonnet-5-5   # or openai/NAME, or compatible/NAME with base_url
  # system: You are a billing assistant.
  max_steps: 20
  tools: [add, subtract, multiply, divide, add_numbers, send_email]

# Each tool of these servers is offered as SERVER__TOOL.
# mcpServers:
#   bank: {command: ./bank-mcp, env: {KEY: "${BANK_KEY}"}}

# Without this, send_email writes an .eml file and sends nothing.
# smtp: {host: smtp.example.com, username: sayso, password: "${SAYSO_SMTP_PASSWORD}", from: sayso@example.com}

# Without this list, the one reviewer is the OS user.
# reviewers:
#   - {name: dana, groups: [finance], email: dana@example.com}
#   - {name: omar, groups: [finance], email: omar@example.com}

# Where requests are announced: slack, email, webhook, command or desktop. Try them with `sayso notify test`.
# channels:
#   phone: {command: [./push.sh]}

# For a call that no rule matches.
default: {action: ask, timeout: 24h}

# Order does not matter: of the rules that match, deny beats ask beats allow.
rules:
  - name: sums
    tools: [add, subtract, multiply, add_numbers]
    when: scope == ""   # the built-in tools, not an MCP server's of the same name
    action: allow
  - name: risky built-ins
    tools: [divide, send_email]
    action: ask
  # - name: large payments
  #   tools: [bank__pay]
  #   when: args.cents > 10000
  #   action: ask
  #   reviewers: [finance]
  #   approvals: 2
  #   timeout: 1h
