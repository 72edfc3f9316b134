//go:build unix

package mcpproxy

import (
	"os"
	"os/exec"
	"syscall"
)

// ownGroup lets endGroup reach the real server behind a launcher such as npx.
func ownGroup(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

func endGroup(p *os.Process, force bool) {
	signal := syscall.SIGTERM
	if force {
		signal = syscall.SIGKILL
	}
	_ = syscall.Kill(-p.Pid, signal) // it fails once all are gone
}
