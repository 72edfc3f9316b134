// Package builtin holds the tools that the agent has without any setup.
package builtin

import (
	"math/big"

	"github.com/sayso/sayso/internal/mailer"
	"github.com/sayso/sayso/tool"
)

// Names lists the tools, in the order of [Tools].
var Names = []string{"add", "subtract", "multiply", "divide", "add_numbers", "send_email"}

// Options say where mail goes.
type Options struct {
	// SMTP, if set, is the server that send_email uses.
	SMTP *mailer.Config
	// Outbox is the folder that send_email writes to without SMTP. It is made at first use.
	Outbox string
}

// Tools returns every built-in tool.
func Tools(o Options) []tool.Tool {
	return []tool.Tool{
		arithmetic("add", "Add a and b, exactly.", always((*big.Rat).Add)),
		arithmetic("subtract", "Subtract b from a, exactly.", always((*big.Rat).Sub)),
		arithmetic("multiply", "Multiply a by b, exactly.", always((*big.Rat).Mul)),
		arithmetic("divide", "Divide a by b. A quotient that never ends is rounded, to 20 decimal places or more.", divide),
		arithmetic("add_numbers", "Add two numbers, a and b, exactly.", always((*big.Rat).Add)),
		tool.Func("send_email", "Send a plain-text e-mail to one recipient.", o.sendEmail),
	}
}
