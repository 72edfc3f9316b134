//go:build !unix

package command

import "os/exec"

// killWithChildren leaves the default, which ends only the program itself.
func killWithChildren(*exec.Cmd) {}
