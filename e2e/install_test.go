//go:build unix

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sayso/sayso/internal/testkit"
)

// withClone returns a home, and the same home working in its copy of the repository, ../sayso.
func withClone(t *testing.T) (h, clone *home) {
	if os.Getenv("SAYSO_TEST_INSTALL") == "" {
		t.Skip("set SAYSO_TEST_INSTALL to build and install as the manual says, which downloads packages")
	}
	t.Parallel()
	h = newHome(t)
	clone = h.with()
	clone.work = filepath.Join(h.dir, "sayso")
	check(os.Mkdir(clone.work, 0o700))
	h.install(`(cd "$FROM" && git ls-files -z -co --exclude-standard | tar --null -T - -cf -) | tar -xf - -C ../sayso`,
		"FROM="+must(filepath.Abs("..")))
	return h, clone
}

// install runs a script that builds or downloads. It takes as long as it needs, with
// the package sources and caches of whoever runs the tests, so it must not start sayso.
func (h *home) install(script string, env ...string) string {
	h.t.Helper()
	cmd := exec.CommandContext(h.t.Context(), "bash", "-eo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = h.work, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		h.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

// lineOf returns the first line of a page's commands that starts so.
func lineOf(t *testing.T, page, start string) string {
	for _, b := range codeOf(page, "sh") {
		for line := range strings.Lines(b.text) {
			if strings.HasPrefix(line, start) {
				return line
			}
		}
	}
	t.Fatalf("%s has no command %q", page, start)
	return ""
}

// approved runs a script that waits for a person, and approves its call.
func (h *home) approved(script string) result {
	d, p := h.desk(), h.shell(script)
	d.approve(d.next())
	return p.wait().exits(0)
}

// goRun starts a line of go run, which passes no signal on to what it has built.
func (h *home) goRun(line string, changes ...string) *process {
	p := h.shell(strings.NewReplacer(changes...).Replace(line))
	h.t.Cleanup(func() {
		select {
		case <-p.exited:
		default:
			_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) // it may just have ended
		}
	})
	return p
}

func TestInstallGoAsTheManualSays(t *testing.T) {
	h, clone := withClone(t)
	// With the same settings, go run finds in the cache what the untimed steps have built.
	for name, value := range decode[map[string]string](t, h.install("go env -json GOCACHE GOMODCACHE GOFLAGS CGO_ENABLED")) {
		clone = clone.with(name + "=" + value)
	}
	clone = clone.with("GOPROXY=off", "PATH="+strings.TrimSpace(h.install("go env GOROOT"))+"/bin:/usr/bin:/bin")

	clone.install(lineOf(t, "../README.md", "go install ")+"\ngo build ./bench/...", "GOBIN="+clone.work)
	clone.shell("./sayso --version").wait().exits(0).says("sayso")
	p := clone.goRun(lineOf(t, "../README.md", "go run ./cmd/sayso demo  "))
	p.send("yes\n")
	p.wait().exits(0).says("call.approved", "call.finished")
	p = clone.goRun(lineOf(t, "../README.md", "go run ./cmd/sayso demo --serve"), "--serve", "--serve --listen 127.0.0.1:0")
	(&served{p, p.expect(`http://127\.0\.0\.1:\d+`)[0]}).do("", "GET", "/v1/calls?state=pending", "").is(200)
	clone.goRun(lineOf(t, "../docs/performance.md", "go run ./bench/cycle"), "/tmp/", "", "-limit 3s", "-limit 1s").wait().exits(0)
	clone.goRun(lineOf(t, "../docs/performance.md", "go run ./bench/scale"), "/tmp/", "").wait().exits(0)

	h.write("main.go", string(must(os.ReadFile("../examples/wrap/main.go"))))
	h.install("go mod init example.com/shop\n" + codeOf("../docs/go.md", "sh")[0].text + "go build")
	run := func() result { return h.launch(h.command("./shop", h.dbPath())).wait().exits(0) }
	run().says("still waiting for a person")
	h.desk().approve(&h.calls()[0])
	run().says("done: receipt-A7")
}

func TestInstallPythonAsTheManualSays(t *testing.T) {
	h, clone := withClone(t)
	testkit.Need(t, "python3")
	clone.install("python3 -m venv ../venv && . ../venv/bin/activate\n" + codeOf("../docs/python.md", "sh")[0].text)
	h.install("test -f ../venv/lib/*/site-packages/sayso/py.typed")
	h.write("refund.py", codeOf("../docs/python.md", "python")[0].text)
	h.approved("../venv/bin/python refund.py").says("refunded 4200 cents")
}

func TestInstallTypeScriptAsTheManualSays(t *testing.T) {
	for name, script := range map[string]string{
		"from the folder": strings.ReplaceAll(codeOf("../docs/typescript.md", "sh")[0].text, "./clients", "../sayso/clients"),
		"from an archive": "npm pack ../sayso/clients/typescript && npm install ./sayso-*.tgz",
	} {
		t.Run(name, func(t *testing.T) {
			h, _ := withClone(t)
			h.write("package.json", `{"type":"module"}`)
			h.write("refund.ts", codeOf("../docs/typescript.md", "ts")[0].text)
			h.install(script + "\n../sayso/clients/typescript/node_modules/.bin/tsc --strict --module nodenext refund.ts")
			h.with("NODE=" + testkit.Need(t, "node")).approved(`"$NODE" refund.js`).says("refunded 4200 cents on A7")
		})
	}
}
