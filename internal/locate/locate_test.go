package locate_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/locate"
)

func TestPathsAreMadeFromLinks(t *testing.T) {
	type links = map[string]string
	for _, c := range []struct {
		scope, args string
		links       links
		want        []string
	}{
		{"/app", `{"dest":"b/../c","path":"a","text":"t"}`, links{"a": "/real/a", "t": "/real/t"}, []string{"/app/c", "/real/a"}},
		{"/app", `{"path":"a"}`, links{".": "/real"}, []string{"/real/a"}},
		{"", `{"paths":["./a","/b"]}`, nil, []string{"a", "/b"}},
		{"/app", `{"patch":"--- a/x\n+++ b/y\n"}`, links{"y": "/real/y"}, []string{"/app/x", "/real/y"}},
		{"/app", `{"paths":["a","b\u0000"]}`, links{"a": strings.Repeat("/a", call.MaxName)}, []string{"invalid:", "invalid:"}},
		{"/app", `{"text":"a"}`, links{"a": "/real/a"}, nil},
	} {
		if got := locate.FromLinks(c.scope, locate.Decode([]byte(c.args)), c.links); !slices.Equal(got, c.want) {
			t.Errorf("%s in %q: got %q, want %q", c.args, c.scope, got, c.want)
		}
	}
}
