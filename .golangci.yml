version: "2"
linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable: [depguard, errorlint, misspell, nolintlint, revive, unconvert, unparam]
  settings:
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln, (io.ReadCloser).Close]
    # Imports point down; see docs/architecture.md.
    depguard:
      rules:
        life-cycle:
          files: ["${config-path}/call/*.go", "**/internal/life/*.go", "!$test"]
          list-mode: lax
          allow: [github.com/sayso/sayso/call]
          deny:
            - {pkg: github.com/sayso/sayso, desc: the life cycle is pure and comes first}
        below-the-gate:
          files: ["**/policy/*.go", "**/internal/ruleset/**", "**/tool/**", "**/model/**", "**/internal/store/**", "**/internal/display/**", "**/internal/shell/**", "**/internal/paths/**", "!$test"]
          deny:
            - {pkg: github.com/sayso/sayso$, desc: it is above this package}
            - {pkg: github.com/sayso/sayso/internal/gate, desc: it is above this package}
            - {pkg: github.com/sayso/sayso/agent, desc: it is above this package}
            - {pkg: github.com/sayso/sayso/server, desc: it is above this package}
        gate:
          files: ["${config-path}/*.go", "**/internal/gate/**", "**/internal/runner/**", "!$test"]
          deny:
            - {pkg: github.com/sayso/sayso/agent, desc: it is above the gate}
            - {pkg: github.com/sayso/sayso/client, desc: it is above the gate}
            - {pkg: github.com/sayso/sayso/server, desc: it is above the gate}
            - {pkg: github.com/sayso/sayso/model, desc: the gate pulls in no model SDK}
            - {pkg: github.com/sayso/sayso/internal/channel, desc: it is above the gate}
            - {pkg: github.com/spf13/cobra, desc: the gate pulls in no CLI library}
        doors:
          files: ["${config-path}/agent/**", "${config-path}/client/**", "**/internal/mcpproxy/**", "**/internal/hook/**", "!$test"]
          deny:
            - {pkg: github.com/sayso/sayso/agent, desc: doors do not import each other}
            - {pkg: github.com/sayso/sayso/client, desc: doors do not import each other}
            - {pkg: github.com/sayso/sayso/internal/mcpproxy, desc: doors do not import each other}
            - {pkg: github.com/sayso/sayso/internal/hook, desc: doors do not import each other}
            - {pkg: github.com/sayso/sayso/internal/channel, desc: doors do not import channels}
            - {pkg: github.com/sayso/sayso/server, desc: it is above the doors}
            - {pkg: database/sql, desc: only the store touches SQL}
        channels:
          files: ["**/internal/channel/**", "!$test"]
          deny:
            - {pkg: github.com/sayso/sayso/internal/channel/, desc: channels do not import each other}
            - {pkg: github.com/sayso/sayso/server, desc: it is above the channels}
            - {pkg: database/sql, desc: only the store touches SQL}
        top:
          files: ["!**/cmd/**", "!**/internal/cli/**", "!$test"]
          deny:
            - {pkg: github.com/sayso/sayso/internal/cli, desc: nothing imports the commands}
  exclusions:
    paths: [node_modules]
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
