//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/internal/testkit/smtpserver"
)

// A reader follows part of the manual, a block at a time.
type reader struct {
	*home
	blocks []block
}

func follow(h *home, heading string) *reader {
	return read(h, section(h.t, "guides.md", "## "+heading))
}

func read(h *home, blocks []block) *reader {
	r := &reader{h, blocks}
	h.t.Cleanup(func() {
		if len(r.blocks) > 0 && !h.t.Failed() {
			h.t.Errorf("the test does not run this part of the manual:\n%s", r.blocks[0].text)
		}
	})
	return r
}

func (r *reader) next() string {
	text := r.blocks[0].text
	r.blocks = r.blocks[1:]
	return text
}

// save writes the next block to the file that its first line names.
func (r *reader) save() {
	text := r.next()
	r.write(strings.Fields(text)[1], text)
}

func (h *home) shell(script string) *process { return h.launch(h.command("bash", "-ec", script)) }

// reviewWith runs the next block in a terminal, and answers the call that it shows.
func (r *reader) reviewWith(shown, answer string) {
	p := r.onTerminal(r.command("bash", "-ec", r.next()))
	p.expect(shown + `[\s\S]*> $`)
	p.send(answer + "\n")
	p.expect("Nothing waits")
	p.send("\x03")
	p.wait().exits(0)
}

func TestGuideToGatingACodingAgent(t *testing.T) {
	t.Parallel()
	r := follow(newHome(t), "Gate a coding agent")
	r.shell(r.next()).wait().exits(0).says(r.configPath())
	settings := decode[struct {
		Hooks struct {
			PreToolUse []struct{ Hooks []struct{ Command string } }
		}
	}](t, string(must(os.ReadFile(filepath.Join(r.dir, ".claude", "settings.json")))))
	host := func(command string) *process {
		cmd := r.command("sh", "-c", settings.Hooks.PreToolUse[0].Hooks[0].Command)
		cmd.Stdin = strings.NewReader(string(must(json.Marshal(map[string]any{
			"session_id": "s", "cwd": r.work, "hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": map[string]string{"command": command},
		}))))
		return r.launch(cmd)
	}
	if out := host("git status").wait().exits(0).stdout; out != "" {
		t.Errorf("git status gets %s", out)
	}
	waiting := host("git push --force")
	r.reviewWith("git push --force", "no open a pull request")
	waiting.wait().says(`"deny"`, "open a pull request")
}

func TestGuideToAPythonTool(t *testing.T) {
	t.Parallel()
	python := must(filepath.Abs("../testdata/python/.venv/bin/python"))
	if _, err := os.Stat(python); err != nil {
		testkit.Missing(t, "the virtual environment that .ci/run makes")
	}
	h := newHome(t)
	h.launch(h.command(python, "-m", "venv", "venv")).wait().exits(0)
	check(os.CopyFS(filepath.Join(h.dir, "sayso", "clients", "python"), os.DirFS("../clients/python")))
	h = h.with("PATH=" + filepath.Join(h.work, "venv", "bin") + ":" + bin + ":/usr/bin:/bin")
	// The build backend comes from the tests' own environment, so that nothing is downloaded.
	backend := must(filepath.Glob(filepath.Join(filepath.Dir(python), "..", "lib", "*", "site-packages")))[0]
	r := follow(h, "Add approval to a Python tool")
	h.with("PIP_NO_INDEX=1", "PIP_NO_BUILD_ISOLATION=0", "PIP_DISABLE_PIP_VERSION_CHECK=1", "PYTHONPATH="+backend).shell(r.next()).wait().exits(0)
	r.save()
	waiting := r.shell(r.next())
	r.reviewWith("4200", "yes")
	waiting.wait().exits(0).says("refunded 4200 cents for A7")
}

// approveByMail opens a mail's link and presses Approve.
func approveByMail(t *testing.T, mail smtpserver.Mail) {
	link := regexp.MustCompile(`http://\S+/mail/\w+`).FindString(mail.Text)
	browser := &http.Client{Jar: must(cookiejar.New(nil))}
	page := must(browser.Get(link))
	defer page.Body.Close()
	form := url.Values{}
	for _, m := range regexp.MustCompile(`<input type="hidden" name="(\w+)" value="([^"]*)"|name="(\w+)" value="(approve)"`).
		FindAllStringSubmatch(string(must(io.ReadAll(page.Body))), -1) {
		form.Set(m[1]+m[3], html.UnescapeString(m[2]+m[4]))
	}
	answer := must(browser.PostForm(link, form))
	defer answer.Body.Close()
	if answer.StatusCode != http.StatusOK {
		t.Fatalf("status %d: %s", answer.StatusCode, must(io.ReadAll(answer.Body)))
	}
}

func TestGuidesToATeamAndItsAudit(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "curl")
	smtp, first, second := smtpserver.Start(t, smtpserver.Options{}), testkit.FreeAddress(), testkit.FreeAddress()
	ports := strings.NewReplacer("127.0.0.1:3000", first, "127.0.0.1:3001", second)
	h := newHome(t).with("SAYSO_DB="+testkit.Postgres(t), "SMTP_HOST="+smtp.Config.Host, fmt.Sprint("SMTP_PORT=", smtp.Config.Port), "PUBLIC_URL=http://"+first)
	r := follow(h, "Run it for a team")
	r.save()
	setUp := h.shell(r.next() + `echo "TOKEN=$TOKEN"`).wait().exits(0)
	for len(smtp.Mails) > 0 {
		<-smtp.Mails // those of notify test
	}
	h = h.with("SAYSO_CONFIG=team.yaml", regexp.MustCompile(`TOKEN=\w+`).FindString(setUp.stdout))
	for line := range strings.Lines(ports.Replace(r.next())) {
		h.shell("exec " + strings.TrimSuffix(line, " &\n")).expect(`"msg":"serving"`)
	}
	c := decode[call.Call](t, h.shell(ports.Replace(r.next())).wait().exits(0).stdout)
	for _, state := range []call.State{call.Pending, call.Approved} {
		approveByMail(t, <-smtp.Mails)
		if got := h.calls()[0].State; got != state {
			t.Fatalf("the call is %s, want %s", got, state)
		}
	}

	h = h.with("ID=" + c.ID)
	r = follow(h, "Audit a payment")
	h.shell(r.next()).wait().exits(0).says("ACME", "dana (email)", "omar (email)")
	h.shell(r.next()).wait().exits(0)
	elsewhere := newHome(t).with("ID=" + c.ID)
	for _, name := range []string{"log.jsonl", "audit.pub"} {
		elsewhere.write(name, string(must(os.ReadFile(filepath.Join(h.work, name)))))
	}
	checking := r.next()
	elsewhere.shell(checking).wait().exits(0).says(`"actor":"dana"`, `"actor":"omar"`)
	elsewhere.write("log.jsonl", strings.Replace(string(must(os.ReadFile(filepath.Join(h.work, "log.jsonl")))), "25000", "250", 1))
	elsewhere.shell(checking).wait().exits(1)
}
