package mcpproxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/testkit"
)

// BenchmarkAllowedCall sends each call to a stdio server directly and through the
// proxy. Beside the difference of the medians it reports that of the gate's smallest commit.
func BenchmarkAllowedCall(b *testing.B) {
	for _, size := range []struct {
		name  string
		bytes int
	}{{"1kB", 1e3}, {"4MB", 4e6}} {
		b.Run(size.name, func(b *testing.B) {
			bench := newBench(b, testkit.SQLite(b))
			server := bench.opts.Servers[0].Config
			server.Env["FIXTURE_QUIET"] = "1"

			cmd := exec.Command(server.Command)
			cmd.Env = []string{"FIXTURE_SERVER=bank", "FIXTURE_QUIET=1"}
			stdin, stdout := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
			if err := cmd.Start(); err != nil {
				b.Fatal(err)
			}
			inR, inW := io.Pipe()
			outR, outW := io.Pipe()
			done := make(chan error)
			go func() { done <- Serve(context.Background(), bench.gate, bench.opts, inR, outW) }()
			b.Cleanup(func() {
				_, _ = stdin.Close(), inW.Close()
				_, _ = cmd.Wait(), <-done
			})

			var line []byte
			trip := func(w io.Writer, r io.Reader) func() {
				answers := bufio.NewReader(r)
				return func() {
					must(w.Write(line))
					contains(b, must(answers.ReadString('\n')), `"result":{"content":[]}`)
				}
			}
			other := must(bench.gate.Submit(b.Context(), call.Request{Tool: "quick", Join: true, Caller: "c"}))
			commit := func() {
				must(bench.gate.Attend(b.Context(), other.ID, call.Attendance{Caller: "c", Presence: call.Waiting}))
			}
			// The first commit waits out the one that the proxy makes after its answer.
			steps := []func(){trip(stdin, stdout), trip(inW, outR), commit, commit}
			times, text := make([][]time.Duration, len(steps)), strings.Repeat("lorem ipsum dolor\\n", size.bytes/19)
			for n := 0; b.Loop(); n++ {
				line = fmt.Appendf(line[:0], `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"quick","arguments":{"n":%[1]d,"text":"%s"}}}`+"\n", n, text)
				for i, step := range steps {
					start := time.Now()
					step()
					times[i] = append(times[i], time.Since(start))
				}
			}
			median := func(i int) float64 {
				slices.Sort(times[i])
				return times[i][len(times[i])/2].Seconds() * 1e3
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(0), "direct-ms")
			b.ReportMetric(median(1)-median(0), "added-ms")
			b.ReportMetric(median(3), "commit-ms")
		})
	}
}
