// Command sayso is a human approval gate for AI agents.
package main

import (
	"os"

	"github.com/sayso/sayso/internal/cli"
)

func main() { os.Exit(cli.Main()) }
