//go:build unix

package e2e

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/testkit"
)

func (h *home) made(name string) bool {
	_, err := os.Stat(filepath.Join(h.work, name))
	return err == nil
}

func (h *home) didNotMake(names ...string) {
	h.t.Helper()
	for _, name := range names {
		if h.made(name) {
			h.t.Fatalf("the command that makes %s ran", name)
		}
	}
}

// writeJob writes the shell script ./job.
func (h *home) writeJob(text string) {
	check(os.Chmod(h.write("job", "#!/bin/sh\n"+text), 0o700))
}

const execRules = `
rules:
  - {tools: [exec], commands: ["./job *", "cat *", "./missing", "./plain"], action: allow}
  - {name: keep files, commands: ["rm *"], action: deny}
`

func TestExecPassesInputOutputAndTheExitCodeThrough(t *testing.T) {
	hereAndRemote(t, execRules, func(t *testing.T, h *home, d *desk) {
		h.writeJob(`cat; printf '[%s]' "$@"; env >&2; exit 42`)
		r := h.with("SAYSO_OTHER=1").pipe("in", "exec", "./job", "--key", "two words", "$HOME", "\xff", "").exits(42)
		if r.stdout != "in[--key][two words][$HOME][\xff][]" {
			t.Errorf("stdout %q", r.stdout)
		}
		c := must(d.List(t.Context(), call.Filter{})).Calls[0]
		contains(t, r.stderr, "APPROVAL_ID="+c.ID)
		lacks(t, r.stderr, "SAYSO_", "sayso:")
		if c.State != call.Failed || c.Scope != h.work {
			t.Errorf("the call is %s in %s", c.State, c.Scope)
		}
		if r := h.pipe("quiet", "exec", "--", "cat").exits(0); r.stdout != "quiet" || r.stderr != "" {
			t.Errorf("stdout %q, stderr %q", r.stdout, r.stderr)
		}
	})
}

func TestExecHasItsOwnExitCodes(t *testing.T) {
	hereAndRemote(t, execRules, func(_ *testing.T, h *home, d *desk) {
		h.write("plain", "")
		h.run("exec", "--", "sh", "-c", "rm plain").exits(77).says("keep files")
		h.run("exec", "--", "./plain").exits(126)
		h.run("exec", "--", "./missing").exits(127)
		h.run("exec", "--wait", "0s", "--", "touch", "a").exits(75)
		h.run("exec", "--wait", "0s", "--", "cat", h.configPath()).exits(75)
		h.run("exec", "--db", h.work, "--", "touch", "a").exits(125)
		h.run("exec", "--db", "x.db", "--config", "missing.yaml", "--", "touch", "a").exits(125)
		h.run("exec").exits(2)

		p := h.start("exec", "-m", "release day", "--", "touch", "a")
		c := d.next()
		p.expect("sayso approve " + c.ID)
		d.decide(c, call.Decision{Comment: c.Context + " is tomorrow"})
		p.wait().exits(77).says("release day is tomorrow")
		h.didNotMake("a")
	})
}

func TestExecRunsAnEditExactlyOrNotAtAll(t *testing.T) {
	hereAndRemote(t, "", func(t *testing.T, h *home, d *desk) {
		p := h.start("exec", "--", "touch", "a")
		d.edit(d.next(), "touch 'b c'")
		p.wait().exits(0).says("changed the command")
		if !h.made("b c") {
			t.Error("the edited command did not run")
		}

		p = h.start("exec", "--", "touch", "a")
		c := d.next()
		d.edit(c, "touch d && touch e")
		p.wait().exits(77).says("needs a shell")
		if state := d.call(c.ID).State; state != call.Cancelled {
			t.Errorf("the call is %s", state)
		}

		retried := []string{"exec", "--key", "k", "--wait", "0s", "--", "touch", "a"}
		h.run(retried...).exits(75)
		d.edit(d.next(), "touch d && touch e")
		h.run(retried...).exits(77).says("needs a shell")
		h.didNotMake("a", "d", "e", "&&")
	})
}

func TestExecCancelsItsRequestWhenInterrupted(t *testing.T) {
	hereAndRemote(t, "", func(t *testing.T, h *home, d *desk) {
		for _, s := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
			p := h.start("exec", "--", "touch", "a")
			id := p.expect(`sayso approve (\w+)`)[1]
			p.signal(s)
			p.wait().exits(128 + int(s))
			if state := d.call(id).State; state != call.Cancelled {
				t.Errorf("after %s the call is %s", s, state)
			}
		}
		h.didNotMake("a")
	})
}

func TestExecLeavesSignalsToTheCommandAndWaitsForIt(t *testing.T) {
	hereAndRemote(t, "lease: 3s\n"+execRules, func(t *testing.T, h *home, d *desk) {
		h.writeJob(`trap 'echo caught' INT TERM USR1; echo "ready $APPROVAL_ID"; until [ -e go$1 ]; do sleep 0.02; done`)
		p := h.start("exec", "--", "./job")
		id := p.expect(`ready (\w+)\n`)[1]
		for _, s := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGUSR1} {
			p.signal(s)
			p.expect("caught")
		}
		h.write("go", "")
		p.wait().exits(0)
		if state := d.call(id).State; state != call.Succeeded {
			t.Errorf("the call is %s", state)
		}

		p = h.start("exec", "--", "./job", "2")
		must(d.Cancel(t.Context(), p.expect(`ready (\w+)\n`)[1], ""))
		p.expect("caught")
		p.signal(syscall.SIGUSR2)
		p.wait().exits(128 + int(syscall.SIGUSR2))
	})
}

func TestExecWithAKeyRunsOnceOverAllRetries(t *testing.T) {
	hereAndRemote(t, "", func(t *testing.T, h *home, d *desk) {
		h.writeJob("echo ran >> log; exit 3")
		deploy := []string{"exec", "--key", "build-7", "--", "./job"}
		p := h.start(deploy...)
		c := d.next()
		p.expect("waiting")
		p.signal(syscall.SIGTERM)
		p.wait().exits(143)
		d.approve(c)

		h.run(deploy...).exits(3)
		h.run(deploy...).exits(3).says("not run again")
		h.run(append(deploy, "other")...).exits(125).says("other content")
		if log := string(must(os.ReadFile(filepath.Join(h.work, "log")))); log != "ran\n" {
			t.Errorf("the log holds %q", log)
		}
	})
}

func TestExecAsksAtTheTerminalAndLeavesInputToTheCommand(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	p := h.onTerminal(h.command("sh", "-c", "echo yes | sayso exec -- tee copy >/dev/null"))
	p.expect(`(?s)tee copy.*Approve\?`)
	h.didNotMake("copy")
	p.send("yes\n")
	p.wait().exits(0)
	if got := string(must(os.ReadFile(filepath.Join(h.work, "copy")))); got != "yes\n" {
		t.Errorf("the command read %q", got)
	}

	for answer, code := range map[string]int{"wait\n": 77, "\x03": 130} {
		p = h.terminal("exec", "--", "touch", "a")
		p.expect(`Approve\?`)
		p.send(answer)
		p.wait().exits(code)
	}
	h.didNotMake("a")
}

func TestExecDoesNotAskSomeoneWhoMayNotDecide(t *testing.T) {
	hereAndRemote(t, "default: {action: ask, exclude_requester: true}\nreviewers: [{name: dana}, {name: omar}]", func(t *testing.T, h *home, _ *desk) {
		p := h.terminal("exec", "--", "touch", "a")
		p.expect("sayso approve")
		lacks(t, p.output(), "Approve?")
	})
}

func TestExecDeliversCtrlCOnce(t *testing.T) {
	t.Parallel()
	h := newHome(t).config(execRules)
	// Out of the terminal's reach, the command could hear of it only from sayso.
	h.writeJob(`exec perl -e '$| = 1; setpgrp; $SIG{INT} = sub { print "passed on\n" }; $SIG{TERM} = sub { exit 9 }; print "ready\n"; sleep 1 for 1..60'`)
	testkit.Need(t, "perl")
	p := h.terminal("exec", "--", "./job")
	p.expect("ready")
	p.send("\x03")
	p.expect(`\^C`)
	p.signal(syscall.SIGTERM)
	lacks(t, p.wait().exits(9).stdout, "passed on")
}
