//go:build unix

package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/cli"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/internal/testkit/modelserver"
	"github.com/sayso/sayso/model"
	"github.com/sayso/sayso/model/scripted"
)

// patience only ends a test that would otherwise hang.
const patience = 60 * time.Second

// bin holds this test binary under the name of each program.
var bin string

// programs are what this binary is when it is run under their names. A test
// file may add one in an init function.
var programs = map[string]func() int{"sayso": cli.Main}

func TestMain(m *testing.M) {
	if program, ok := programs[filepath.Base(os.Args[0])]; ok {
		os.Exit(program())
	}
	bin = must(os.MkdirTemp("", "sayso-bin"))
	self := must(os.Executable())
	for name := range programs {
		if os.Link(self, filepath.Join(bin, name)) != nil {
			check(os.WriteFile(filepath.Join(bin, name), must(os.ReadFile(self)), 0o755))
		}
	}
	check(flag.Set("test.parallel", "8")) // these tests mostly wait; the command line still wins
	code := testkit.Main(m)
	check(os.RemoveAll(bin))
	os.Exit(code)
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// A home is one user's machine.
type home struct {
	t *testing.T
	// dir is HOME, and work the working folder.
	dir, work string
	env       []string
}

func newHome(t *testing.T) *home {
	dir := must(filepath.EvalSymlinks(t.TempDir()))
	h := &home{t: t, dir: dir, work: filepath.Join(dir, "work"), env: []string{
		"HOME=" + dir, "TMPDIR=" + dir, "PATH=" + bin + ":/usr/bin:/bin", "GORACE=atexit_sleep_ms=0 halt_on_error=1",
	}}
	check(os.Mkdir(h.work, 0o700))
	return h
}

// with returns the same machine with more variables, given as NAME=value.
func (h *home) with(env ...string) *home {
	other := *h
	other.env = slices.Concat(h.env, env)
	return &other
}

func (h *home) configPath() string { return h.userDir(".config", "sayso.yaml") }
func (h *home) dbPath() string     { return h.userDir(".local/share", "sayso.db") }

func (h *home) userDir(base, name string) string {
	if _, err := os.Stat("/Library/Application Support"); err == nil {
		base = "Library/Application Support"
	}
	return filepath.Join(h.dir, base, "sayso", name)
}

// config writes the config file in its default place.
func (h *home) config(yaml string) *home {
	h.write(h.configPath(), yaml)
	return h
}

// write writes a file, given whole or from the working folder, and returns its path.
func (h *home) write(path, content string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(h.work, path)
	}
	check(os.MkdirAll(filepath.Dir(path), 0o700))
	check(os.WriteFile(path, []byte(content), 0o600))
	return path
}

// script points the agent at a provider on loopback that gives these turns.
func (h *home) script(turns ...model.Turn) *modelserver.Server {
	return h.model(scripted.New(turns...))
}

func (h *home) model(m model.Model) *modelserver.Server {
	s := modelserver.Start(h.t, modelserver.Anthropic, m)
	h.env = append(h.env, "ANTHROPIC_API_KEY="+modelserver.Key, "ANTHROPIC_BASE_URL="+s.URL)
	return s
}

// outbox returns the mails that send_email has written.
func (h *home) outbox() (mails []string) {
	for _, path := range must(filepath.Glob(filepath.Join(filepath.Dir(h.dbPath()), "outbox", "*.eml"))) {
		mails = append(mails, string(must(os.ReadFile(path))))
	}
	return mails
}

// A session of its own keeps a child away from the terminal of whoever runs the tests.
var childAttributes = syscall.SysProcAttr{Setsid: true}

// command returns any program, set up to run on this machine.
func (h *home) command(program string, args ...string) *exec.Cmd {
	if programs[program] != nil {
		program = filepath.Join(bin, program)
	}
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = h.work, h.env, time.Second
	cmd.SysProcAttr = new(childAttributes)
	return cmd
}

// A result is how a process ended.
type result struct {
	t              *testing.T
	stdout, stderr string
	code           int
}

// run runs sayso to its end.
func (h *home) run(args ...string) result { return h.pipe("", args...) }

// pipe is run with text on standard input.
func (h *home) pipe(stdin string, args ...string) result {
	h.t.Helper()
	cmd := h.command("sayso", args...)
	cmd.Stdin = strings.NewReader(stdin)
	return h.launch(cmd).wait()
}

// ok runs sayso, which must succeed, and returns its trimmed output.
func (h *home) ok(args ...string) string {
	h.t.Helper()
	return strings.TrimSpace(h.run(args...).exits(0).stdout)
}

func (r result) exits(code int) result {
	r.t.Helper()
	if r.code != code {
		r.t.Fatalf("exit code %d, want %d\nstdout:\n%s\nstderr:\n%s", r.code, code, r.stdout, r.stderr)
	}
	return r
}

// says checks that the output, on either stream, holds each text.
func (r result) says(texts ...string) result {
	r.t.Helper()
	contains(r.t, r.stdout+r.stderr, texts...)
	return r
}

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Fatalf("missing %q in:\n%s", want, text)
		}
	}
}

func lacks(t *testing.T, text string, unwanted ...string) {
	t.Helper()
	for _, bad := range unwanted {
		if strings.Contains(text, bad) {
			t.Fatalf("found %q in:\n%s", bad, text)
		}
	}
}

func decode[T any](t *testing.T, text string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return v
}

// calls returns `sayso list`, newest first.
func (h *home) calls(flags ...string) []call.Call {
	h.t.Helper()
	return decode[[]call.Call](h.t, h.ok(append([]string{"list", "--json"}, flags...)...))
}

// awaitEvent follows the log from its start until the nth event of a type.
func (h *home) awaitEvent(eventType string, n int) (e call.Event) {
	h.t.Helper()
	p := h.start("log", "--json", "--follow", "--limit", "0")
	defer p.kill()
	for range n {
		e = decode[call.Event](h.t, p.expect(`(?m)^\{"seq":\d+,"subject":"\w+","n":\d+,"type":"` + regexp.QuoteMeta(eventType) + `".*\n`)[0])
	}
	return e
}

// reviewer returns the machine with a new token of that reviewer in SAYSO_TOKEN.
func (h *home) reviewer(name string) *home {
	h.t.Helper()
	return h.with("SAYSO_TOKEN=" + h.ok("token", "create", "--reviewer", name))
}

// A process is a program that is still running. It is killed when the test ends.
type process struct {
	t     *testing.T
	cmd   *exec.Cmd
	stdin io.WriteCloser

	mu             sync.Mutex
	both           bytes.Buffer
	stdout, stderr bytes.Buffer
	read           int
	grew           chan struct{}
	exited         chan struct{}
}

type processWriter struct {
	p      *process
	stream *bytes.Buffer
}

func (w processWriter) Write(b []byte) (int, error) {
	w.p.mu.Lock()
	defer w.p.mu.Unlock()
	w.p.both.Write(b)
	close(w.p.grew)
	w.p.grew = make(chan struct{})
	return w.stream.Write(b)
}

func (h *home) newProcess(cmd *exec.Cmd) *process {
	return &process{t: h.t, cmd: cmd, grew: make(chan struct{}), exited: make(chan struct{})}
}

func (p *process) watch(drain func()) *process {
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // wait reads the exit code
		drain()
	}()
	p.t.Cleanup(p.kill)
	return p
}

// start starts sayso with pipes.
func (h *home) start(args ...string) *process { return h.launch(h.command("sayso", args...)) }

// launch starts any command with pipes.
func (h *home) launch(cmd *exec.Cmd) *process {
	p := h.newProcess(cmd)
	cmd.Stdout, cmd.Stderr = processWriter{p, &p.stdout}, processWriter{p, &p.stderr}
	if cmd.Stdin == nil {
		p.stdin = must(cmd.StdinPipe())
	}
	check(cmd.Start())
	return p.watch(func() {})
}

// terminal starts sayso in a pseudo-terminal.
func (h *home) terminal(args ...string) *process { return h.onTerminal(h.command("sayso", args...)) }

func (h *home) onTerminal(cmd *exec.Cmd) *process {
	p := h.newProcess(cmd)
	tty := must(pty.StartWithSize(cmd, &pty.Winsize{Rows: 40, Cols: 120}))
	p.stdin = tty
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		_, _ = io.Copy(processWriter{p, &p.stdout}, tty) // it ends with an error when the process does
	}()
	return p.watch(func() {
		<-copied
		_ = tty.Close()
	})
}

// expect waits for output that matches, after the last match, and returns the groups.
func (p *process) expect(pattern string) []string {
	p.t.Helper()
	re, timeout := regexp.MustCompile(pattern), time.After(patience)
	for over := false; ; {
		p.mu.Lock()
		rest, grew := p.both.String()[p.read:], p.grew
		at := re.FindStringIndex(rest)
		if at != nil {
			p.read += at[1]
		}
		p.mu.Unlock()
		if at != nil {
			return re.FindStringSubmatch(rest)
		}
		if over {
			p.t.Fatalf("no %q in the rest of:\n%s", pattern, p.output())
		}
		select {
		case <-grew:
		case <-p.exited:
			over = true
		case <-timeout:
			over = true
		}
	}
}

// output returns both streams so far.
func (p *process) output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.both.String()
}

func (p *process) send(text string) { must(io.WriteString(p.stdin, text)) }

func (p *process) signal(s os.Signal) { check(p.cmd.Process.Signal(s)) }

// kill is kill -9, and returns once the process is gone.
func (p *process) kill() {
	if err := p.cmd.Process.Kill(); !errors.Is(err, os.ErrProcessDone) {
		check(err)
	}
	<-p.exited
}

func (p *process) wait() result {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("%v has not ended:\n%s", p.cmd.Args, p.output())
	}
	return result{p.t, p.stdout.String(), p.stderr.String(), p.cmd.ProcessState.ExitCode()}
}

// A served is a running `sayso serve`.
type served struct {
	*process
	url string
}

// serve starts a server on a free port, unless the flags name one.
func (h *home) serve(flags ...string) *served {
	h.t.Helper()
	p := h.start(append([]string{"serve", "--listen", "127.0.0.1:0"}, flags...)...)
	return &served{p, p.expect(`"msg":"serving","url":"([^"]+)"`)[1]}
}

// A reply is an HTTP answer.
type reply struct {
	t      *testing.T
	status int
	body   string
}

// do sends a request with a token, if there is one. Further arguments format the body.
func (s *served) do(token, method, path, body string, args ...any) reply {
	s.t.Helper()
	if len(args) > 0 {
		body = fmt.Sprintf(body, args...)
	}
	req := must(http.NewRequest(method, s.url+path, strings.NewReader(body)))
	req.Header.Set("Content-Type", "application/json")
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := (&http.Client{Timeout: patience}).Do(req)
	if err != nil {
		s.t.Fatalf("%v\nserver:\n%s", err, s.output())
	}
	defer resp.Body.Close()
	return reply{s.t, resp.StatusCode, string(must(io.ReadAll(resp.Body)))}
}

// is checks the status, and returns the body.
func (r reply) is(status int) string {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("status %d, want %d: %s", r.status, status, r.body)
	}
	return r.body
}
