//go:build !unix

package hook

import (
	"context"
	"io"
)

// watchReader has no way to tell here, short of writing.
func watchReader(context.Context, io.Writer, func()) {}
