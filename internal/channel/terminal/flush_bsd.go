//go:build unix && !linux

package terminal

import (
	"os"

	"golang.org/x/sys/unix"
)

func discardInput(f *os.File) error {
	const inputQueue = 1
	return unix.IoctlSetPointerInt(int(f.Fd()), unix.TIOCFLUSH, inputQueue)
}
