package sayso_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/tool"
)

func TestWrapWaitsForADecisionMadeElsewhere(t *testing.T) {
	onBoth(t, "", func(t *testing.T, g node) {
		var shop till
		ann, pay := g.another().by("ann"), sayso.Wrap(g.Gate, "pay", shop.refund)
		start := func(ctx context.Context, cents int64) (*call.Call, func() (refund, error)) {
			wait := later(func() (refund, error) { return pay(ctx, refund{"A7", cents}) })
			return ann.nextPending(), wait
		}
		c, wait := start(t.Context(), 1234567890123456789)
		ann.approve(c).is(call.Approved)
		if got, err := wait(); got.Cents != 1234567890123456789 {
			t.Errorf("%+v, %v", got, err)
		}
		c, wait = start(t.Context(), 500)
		ann.edit(c, `{"order":"A7","cents":"fifty"}`).fails(call.ErrInvalid, "schema")
		ann.edit(c, `{"order":"A7","cents":50}`).is(call.Approved)
		if got, err := wait(); got.Cents != 50 {
			t.Errorf("%+v, %v", got, err)
		}

		ctx, leave := context.WithCancel(t.Context())
		for i, ending := range []struct {
			end  func(c *call.Call)
			want error
		}{
			{func(c *call.Call) { ann.deny(c, "") }, sayso.ErrDenied},
			{func(c *call.Call) { ann.got(ann.Cancel(ctx, c.ID, "")) }, sayso.ErrCancelled},
			{func(c *call.Call) { g.clock.Advance(25 * time.Hour); ann.get(c) }, sayso.ErrExpired},
			{func(*call.Call) { leave() }, context.Canceled},
		} {
			c, wait = start(ctx, int64(i))
			ending.end(c)
			if _, err := wait(); !errors.Is(err, ending.want) {
				t.Errorf("got %v; want %v", err, ending.want)
			}
		}
		ann.get(c).is(call.Cancelled, "stopped waiting")
		shop.ran(t, 2)
	})
}

func TestWrapWithAKeyRunsOnceAcrossRestartsAndRaces(t *testing.T) {
	onBoth(t, "", func(t *testing.T, g node) {
		var shop till
		pay := func(g node, ctx context.Context, cents int64) (refund, error) {
			return sayso.Wrap(g.Gate, "pay", shop.refund)(ctx, refund{"A7", cents})
		}
		for _, c := range []struct {
			key   string
			cents int64
			want  error
		}{{"", 1, call.ErrInvalid}, {"k", 1, sayso.ErrPending}, {"k", 1, sayso.ErrPending}, {"k", 2, call.ErrConflict}} {
			if _, err := pay(g, noWait(t, c.key), c.cents); !errors.Is(err, c.want) {
				t.Fatalf("%+v: %v", c, err)
			}
		}
		g = g.restart()
		g.by("ann").edit(g.nextPending(), `{"order":"A7","cents":9007199254740993}`).is(call.Approved)
		nodes := []node{g, g.another()}
		together(16, func(i int) {
			if got, err := pay(nodes[i%2], sayso.With(t.Context(), sayso.CallOptions{Key: "k"}), 1); err != nil || got.Cents != 9007199254740993 {
				t.Errorf("%+v, %v", got, err)
			}
		})
		shop.ran(t, 1)
	})
}

func TestWrapTellsFailureFromDoubt(t *testing.T) {
	onBoth(t, `{"tools":["*"],"action":"allow"}`, func(t *testing.T, g node) {
		noFunds := errors.New("no funds")
		for i, c := range []struct{ returns, first, stored error }{
			{noFunds, noFunds, sayso.ErrFailed},
			{nil, sayso.ErrFailed, sayso.ErrFailed},
			{context.DeadlineExceeded, sayso.ErrUnknown, sayso.ErrUnknown},
			{fmt.Errorf("no reply: %w", tool.ErrUnknown), sayso.ErrUnknown, sayso.ErrUnknown},
		} {
			var shop till
			pay := sayso.Wrap(g.Gate, fmt.Sprint("pay", i), func(context.Context, refund) (int, error) {
				if shop.runs.Add(1); c.returns == nil {
					panic("oops")
				}
				return 0, c.returns
			})
			for _, want := range []error{c.first, c.stored} {
				if _, err := pay(noWait(t, "k"), refund{}); !errors.Is(err, want) {
					t.Errorf("after %v: got %v; want %v", c.returns, err, want)
				}
			}
			shop.ran(t, 1)
		}
	})
}

func TestCancellingARunningCallEndsItsToolsContext(t *testing.T) {
	onBoth(t, "", func(t *testing.T, g node) {
		g = g.with(`{"default":{"action":"allow"}}`, sayso.Options{Lease: 3 * time.Second})
		_, err := sayso.Wrap(g.Gate, "pay", func(ctx context.Context, _ refund) (int, error) {
			g.got(g.by("ann").Cancel(ctx, tool.CallID(ctx), "")).is(call.Unknown)
			<-ctx.Done()
			return 0, ctx.Err()
		})(t.Context(), refund{})
		g.got(nil, err).fails(sayso.ErrUnknown)
	})
}

type tree struct {
	Counts   map[int]int
	Children []tree
}

func TestWrapTakesInputsThatHaveNoSchema(t *testing.T) {
	onBoth(t, allowPay, func(t *testing.T, g node) {
		count := sayso.Wrap(g.Gate, "pay", func(_ context.Context, in tree) (int, error) { return in.Children[0].Counts[1], nil })
		if n, err := count(t.Context(), tree{Children: []tree{{Counts: map[int]int{1: 7}}}}); n != 7 {
			t.Errorf("%d, %v", n, err)
		}
	})
}

func TestPathsAreJudgedWhereTheyLead(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(root)
	if err := errors.Join(os.Mkdir("prod", 0o700), os.Mkdir("tmp", 0o700), os.Symlink("../prod", "tmp/link")); err != nil {
		t.Skip(err)
	}
	g := node{t: t, location: testkit.SQLite(t), clock: new(testkit.Clock)}.with(fmt.Sprintf(`{"rules":[
		{"paths":["tmp/**",".claude/**"],"action":"allow"},{"paths":[%q],"path_args":["into"],"action":"deny"}]}`,
		filepath.ToSlash(root)+"/prod/**"), sayso.Options{Protect: []string{"tmp/rules.yaml"}})
	scope := "."
	write := func(key, name, path string) answer {
		fn := sayso.Wrap(g.Gate, "write", func(context.Context, map[string]string) (int, error) { return 0, nil })
		_, err := fn(sayso.With(t.Context(), sayso.CallOptions{Key: key, NoWait: true, Conversation: key, Scope: scope}), map[string]string{name: path})
		if e, ok := errors.AsType[*sayso.Error](err); ok {
			return g.got(e.Call, nil)
		}
		return g.got(g.list(call.Filter{})[0], err)
	}
	write("a", "path", "tmp/x").is(call.Succeeded)
	write("b", "path", "tmp/../prod/x").is(call.Denied)
	write("c", "path", "tmp/link/x").is(call.Denied)
	write("d", "path", strings.Repeat("./", 1500)+"tmp/link/x").is(call.Denied)
	write("e", "into", "tmp/link/x").is(call.Denied)
	write("f", "path", "tmp/rules.yaml").is(call.Pending, "sayso's own files")
	write("g", "path", g.location).is(call.Pending, "sayso's own files")
	write("h", "path", ".claude/settings.json").is(call.Pending, "hook settings")

	g.by("ann").edit(write("i", "path", "other").is(call.Pending), `{"path":"tmp/link/x"}`).is(call.Approved)
	write("i", "path", "other").is(call.Denied)
	g.by("ann").approve(write("j", "path", "later/x").is(call.Pending)).is(call.Approved)
	g.check(os.Symlink("prod", "later"))
	write("j", "path", "later/x").is(call.Denied)

	scope = "prod"
	write("k", "path", "tmp/x").is(call.Denied)
	scope = ""
	write("l", "path", "tmp/x").is(call.Pending, "only the tool knows")
	write("m", "path", "tmp/link/x").is(call.Denied)
	write("n", "path", filepath.Join(root, "tmp", "x")).is(call.Succeeded)
	t.Chdir("prod")
	write("o", "destination", "new").is(call.Denied)
}

func TestARetryFromAnotherFolderIsDeniedOnlyIfItNamesFiles(t *testing.T) {
	g := node{t: t, location: testkit.SQLite(t), clock: new(testkit.Clock)}.another()
	move := sayso.Wrap(g.Gate, "move", func(context.Context, map[string]string) (int, error) { return 0, nil })
	here, there := t.TempDir(), t.TempDir()
	g.check(os.WriteFile(filepath.Join(here, "a.txt"), nil, 0o600))
	for key, c := range map[string]struct {
		args       map[string]string
		made, from string
		want       error
	}{
		"accounts":        {args: map[string]string{"source": "checking", "destination": "savings"}, from: there},
		"a file":          {args: map[string]string{"source": "a.txt", "destination": "b.txt"}, from: there, want: sayso.ErrDenied},
		"a new file":      {args: map[string]string{"path": "c.txt"}, from: there, want: sayso.ErrDenied},
		"made since then": {args: map[string]string{"destination": "d.txt"}, made: "d.txt", from: here},
	} {
		t.Chdir(here)
		_, err := move(noWait(t, key), c.args)
		g.got(nil, err).fails(sayso.ErrPending)
		g.by("ann").approve(g.list(call.Filter{State: call.Pending})[0]).is(call.Approved)
		if t.Chdir(c.from); c.made != "" {
			g.check(os.WriteFile(c.made, nil, 0o600))
		}
		if _, err := move(noWait(t, key), c.args); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v; want %v", key, err, c.want)
		}
	}
}
