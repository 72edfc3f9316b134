//go:build !unix

package mcpproxy

import (
	"os"
	"os/exec"
)

func ownGroup(*exec.Cmd) {}

func endGroup(p *os.Process, _ bool) { _ = p.Kill() } // it fails once the process is gone
