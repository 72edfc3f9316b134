package terminal

import (
	"context"
	"os"

	"golang.org/x/sys/windows"
)

// Controlling returns the process's console, even if its standard streams are
// redirected, or nil.
func Controlling() *Terminal {
	in, err := os.OpenFile("CONIN$", os.O_RDWR, 0)
	if err != nil {
		return nil
	}
	out, err := os.OpenFile("CONOUT$", os.O_RDWR, 0)
	if err != nil {
		_ = in.Close()
		return nil
	}
	return &Terminal{in: in, out: out}
}

func readByte(ctx context.Context, f *os.File, b []byte) error {
	defer context.AfterFunc(ctx, func() { _ = windows.CancelIoEx(windows.Handle(f.Fd()), nil) })()
	if err := ctx.Err(); err != nil {
		return err
	}
	_, err := f.Read(b)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

func discardInput(f *os.File) error { return windows.FlushConsoleInputBuffer(windows.Handle(f.Fd())) }

func enableColor(f *os.File) bool {
	var mode uint32
	handle := windows.Handle(f.Fd())
	return windows.GetConsoleMode(handle, &mode) == nil &&
		windows.SetConsoleMode(handle, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) == nil
}
