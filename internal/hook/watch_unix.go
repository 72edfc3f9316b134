//go:build unix

package hook

import (
	"context"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// watchReader calls gone once nobody is left to read out, unless ctx ends first.
func watchReader(ctx context.Context, out io.Writer, gone func()) {
	f, ok := out.(*os.File)
	if !ok {
		return
	}
	fds := []unix.PollFd{{Fd: int32(f.Fd()), Events: unix.POLLOUT}}
	for tick := time.Tick(100 * time.Millisecond); ; {
		if _, err := unix.Poll(fds, 0); err == nil && fds[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0 {
			gone()
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
	}
}
