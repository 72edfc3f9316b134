//go:build unix

package terminal

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Controlling returns the process's terminal, even if its standard streams are
// redirected, or nil. A background job has none to read from.
func Controlling() *Terminal {
	f, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return nil
	}
	foreground, err := unix.IoctlGetInt(int(f.Fd()), unix.TIOCGPGRP)
	if own, _ := unix.Getpgid(0); err != nil || int(int32(foreground)) != own {
		_ = f.Close()
		return nil
	}
	return &Terminal{in: f, out: f}
}

// readByte never leaves a read behind, which would take someone else's input.
func readByte(ctx context.Context, f *os.File, b []byte) error {
	fd := int(f.Fd())
	for ctx.Err() == nil {
		var ready unix.FdSet
		ready.Set(fd)
		n, err := unix.Select(fd+1, &ready, nil, nil, &unix.Timeval{Usec: 20_000})
		if err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
		if n > 0 {
			_, err := f.Read(b)
			return err
		}
	}
	return ctx.Err()
}

func enableColor(*os.File) bool { return true }
