package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// peakMemory returns the most that a process has held, in MiB.
func (p *process) peakMemory() int {
	status := string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))))
	return must(strconv.Atoi(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(status)[1])) / 1024
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(e)
	}
	return len(p), nil
}

func TestInputPastALimitIsRefusedInLittleMemory(t *testing.T) {
	t.Parallel()
	h := newHome(t).config("max_pending: 2")
	token := h.ok("token", "create", "--agent", "bot")
	s := h.serve()
	before := s.peakMemory()
	for args, limit := range map[string]string{
		`{"a":"` + strings.Repeat("x", 4<<20) + `"}`:                        "4 MiB",
		`{"a":` + strings.Repeat("[", 200) + strings.Repeat("]", 200) + `}`: "128 levels",
		`{"a":1e999999999}`: "exponent",
	} {
		contains(t, s.do(token, "POST", "/v1/calls", `{"tool":"t","args":`+args+`}`).is(413), limit)
	}
	// Four gigabytes each, of no declared length. The server may hang up before the answer is read.
	for _, filler := range []endless{' ', '['} {
		req := must(http.NewRequest("POST", s.url+"/v1/calls", io.MultiReader(strings.NewReader(`{"tool":"t","args":`), io.LimitReader(filler, 4<<30))))
		req.Header.Set("Authorization", "Bearer "+token)
		req.Header.Set("Content-Type", "application/json")
		if resp, err := http.DefaultClient.Do(req); err == nil {
			if check(resp.Body.Close()); resp.StatusCode != 413 {
				t.Errorf("status %d", resp.StatusCode)
			}
		}
	}
	if grown := s.peakMemory() - before; grown > 300 {
		t.Errorf("the server grew by %d MiB", grown)
	}
	if n := len(h.calls()); n != 0 {
		t.Fatalf("%d calls were stored", n)
	}
	s.do(token, "POST", "/v1/calls", `{"tool":"t"}`).is(200)
	s.do(token, "POST", "/v1/calls", `{"tool":"t"}`).is(200)
	contains(t, s.do(token, "POST", "/v1/calls", `{"tool":"t"}`).is(429), "limit of 2 pending")
}
