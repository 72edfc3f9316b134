package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/client"
	"github.com/sayso/sayso/internal/token"
)

// A bench stops at its first error.
type bench struct {
	home string
	err  error
}

// time prints the median of n runs.
func (b *bench) time(name string, n int, fn func(i int) error) {
	took := make([]time.Duration, n)
	for i := 0; i < n && b.err == nil; i++ {
		start := time.Now()
		if err := fn(i); err != nil {
			b.err = fmt.Errorf("%s: %w", name, err)
		}
		took[i] = time.Since(start)
	}
	if slices.Sort(took); b.err == nil {
		fmt.Printf("%-44s %8.2f ms\n", name, 1000*took[n/2].Seconds())
	}
}

func (b *bench) command(args ...string) *exec.Cmd {
	cmd := exec.Command(*binary, args...)
	cmd.Env = []string{"HOME=" + b.home, "SAYSO_DB=" + *db, "SAYSO_CONFIG=" + filepath.Join(b.home, "sayso.yaml")}
	return cmd
}

// serve returns once the server is listening.
func (b *bench) serve() (cmd *exec.Cmd, url string, err error) {
	cmd = b.command("serve", "--listen", "127.0.0.1:0")
	logs, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, "", err
	}
	for lines, serving := bufio.NewScanner(logs), regexp.MustCompile(`"serving","url":"([^"]+)`); lines.Scan(); {
		if m := serving.FindStringSubmatch(lines.Text()); m != nil {
			go func() { _, _ = io.Copy(io.Discard, logs) }()
			return cmd, m[1], nil
		}
	}
	return nil, "", errors.Join(errors.New("the server did not start"), cmd.Wait())
}

func kill(cmd *exec.Cmd) {
	_ = cmd.Process.Kill() // it may be gone already
	_ = cmd.Wait()
}

func memory(name string, cmd *exec.Cmd) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)) // only Linux has it
	var kB int
	if _, rest, ok := strings.Cut(string(status), "VmHWM:"); ok {
		_, _ = fmt.Sscan(rest, &kB)
		fmt.Printf("%-44s %8d MB\n", name, kB/1024)
	}
}

func measure(ctx context.Context, g *sayso.Gate, home string) error {
	b := &bench{home: home}
	secrets := map[token.Kind]string{}
	for kind, name := range map[token.Kind]string{token.Agent: "agent-1", token.Reviewer: "dana", token.Link: "dana"} {
		secret, _, err := token.Create(ctx, g, kind, name, time.Hour)
		secrets[kind], b.err = secret, errors.Join(b.err, err)
	}
	err := errors.Join(b.err, g.Close(), os.WriteFile(filepath.Join(home, "sayso.yaml"), []byte(rules()), 0o600))
	if err != nil {
		return err
	}
	if out, err := b.command("audit", "checkpoint").CombinedOutput(); err != nil {
		return fmt.Errorf("seal: %w: %s", err, out)
	}
	b.processes()
	server, url, err := b.serve()
	if err != nil {
		return err
	}
	defer kill(server)
	agent, err := client.New(url, secrets[token.Agent])
	dana, err2 := client.New(url, secrets[token.Reviewer])
	if err := errors.Join(err, err2); err != nil {
		return err
	}
	calls := make([]*call.Call, 201)
	b.time("POST /v1/calls, pending", len(calls), func(i int) (err error) {
		calls[i], err = agent.Submit(ctx, call.Request{Tool: "timed", Args: fmt.Appendf(nil, `{"n":%d}`, i)})
		return err
	})
	b.time("POST /v1/calls/{id}/decision", len(calls), func(i int) error {
		_, err := dana.Decide(ctx, calls[i].ID, call.Decision{Approved: true, Digest: calls[i].Digest})
		return err
	})
	b.pages(url, secrets[token.Link])
	memory("server's peak memory", server)
	if *polls > 0 && b.err == nil {
		b.err = holdPolls(ctx, url, secrets[token.Reviewer], dana, func() { memory(fmt.Sprintf("the same with %d long-polls", *polls), server) })
	}
	return b.err
}

func (b *bench) processes() {
	event := `{"session_id":"s","cwd":"/","hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":"git status"}}`
	b.time("sayso hook claude, allowed", 101, func(int) error {
		cmd := b.command("hook", "claude")
		cmd.Stdin = strings.NewReader(event)
		out, err := cmd.Output()
		if len(out) > 0 {
			return fmt.Errorf("it answered %s", out)
		}
		return err
	})
	b.time("sayso --version", 101, func(int) error { return b.command("--version").Run() })
	if _, err := exec.LookPath("node"); err == nil {
		b.time("node -e 0", 41, func(int) error { return exec.Command("node", "-e", "0").Run() })
		b.time("node -e 0, with an empty environment", 41, func(int) error {
			cmd := exec.Command("node", "-e", "0")
			cmd.Env = []string{}
			return cmd.Run()
		})
	}
	b.time("sayso list", 21, func(int) error { return b.command("list").Run() })
	b.time("sayso serve, until it listens", 11, func(int) error {
		server, _, err := b.serve()
		if err == nil {
			kill(server)
		}
		return err
	})
}

func (b *bench) pages(url, link string) {
	jar, _ := cookiejar.New(nil) // it has no way to fail
	browser := &http.Client{Jar: jar}
	read := func(resp *http.Response, err error) error {
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if _, err = io.Copy(io.Discard, resp.Body); resp.StatusCode != http.StatusOK || strings.Contains(resp.Request.URL.Path, "signin") {
			return fmt.Errorf("%s at %s", resp.Status, resp.Request.URL.Path)
		}
		return err
	}
	b.err = errors.Join(b.err, read(browser.PostForm(url+"/signin/"+link, nil)))
	for _, path := range []string{"/", "/history", "/history?agent=agent-3", "/history?person=dana", "/history?state=denied&tool=lookup_1", "/stats"} {
		b.time("inbox "+path, 21, func(int) error { return read(browser.Get(url + path)) })
	}
}

// holdPolls waits on as many different calls as there are.
func holdPolls(ctx context.Context, url, secret string, dana *client.Client, held func()) error {
	var ids []string
	for filter := (call.Filter{State: call.Pending, Limit: 1000}); len(ids) < *polls; {
		page, err := dana.List(ctx, filter)
		if err != nil || len(page.Calls) == 0 {
			return errors.Join(errors.New("there are no pending calls"), err)
		}
		for _, c := range page.Calls {
			ids = append(ids, c.ID)
		}
		filter.Cursor = page.NextCursor
	}
	conns := make([]net.Conn, *polls)
	for i := range conns {
		conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
		if err != nil {
			return err
		}
		defer conn.Close()
		conns[i] = conn
		fmt.Fprintf(conn, "GET /v1/calls/%s?wait=20s HTTP/1.1\r\nHost: sayso\r\nAuthorization: Bearer %s\r\n\r\n", ids[i], secret)
	}
	for _, conn := range conns {
		if status, err := bufio.NewReaderSize(conn, 64).ReadString('\n'); !strings.Contains(status, " 200 ") {
			return errors.Join(fmt.Errorf("a long-poll got %q", status), err)
		}
	}
	held()
	return nil
}
