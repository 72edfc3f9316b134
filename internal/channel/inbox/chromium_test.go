package inbox_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/sayso/sayso/internal/testkit"
)

// chromium is one browser for all tests. Each tab has cookies of its own.
var chromium struct {
	once  sync.Once
	ctx   context.Context
	close func()
	err   error
}

func closeChromium() {
	if chromium.close != nil {
		chromium.close()
	}
}

type tab struct {
	t   *testing.T
	ctx context.Context
	*site
}

func (s *site) newTab(t *testing.T) *tab {
	t.Helper()
	path := testkit.Need(t, "chromium")
	chromium.once.Do(func() {
		opts := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1200, 900),
			chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
			chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.StartTimeout(patience))
		allocator, free := chromedp.NewExecAllocator(context.Background(), opts...)
		ctx, stop := chromedp.NewContext(allocator)
		chromium.ctx, chromium.close, chromium.err = ctx, func() { stop(); free() }, chromedp.Do(ctx)
	})
	if chromium.err != nil {
		t.Fatal(chromium.err)
	}
	ctx, stop := chromedp.NewContext(chromium.ctx, chromedp.WithNewBrowserContext(), chromedp.WithNewWindow(true))
	t.Cleanup(stop)
	if err := chromedp.Do(ctx); err != nil {
		t.Fatal(err)
	}
	// A script that throws, or anything that the content policy blocks, fails the test.
	messages, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for m, err := range messages {
			if text := fmt.Sprintf("%+v", m); err == nil && (m.Exception != nil || strings.Contains(text, "Content Security Policy")) {
				t.Errorf("the console: %s", text)
			}
		}
	}()
	t.Cleanup(func() { stop(); <-done })
	return &tab{t, ctx, s}
}

// tabOf signs a reviewer in as a person does: by opening a link and pressing its button.
func (s *site) tabOf(t *testing.T, name string) *tab {
	t.Helper()
	b := s.newTab(t)
	b.open(s.link(name))
	b.click("main button")
	b.sees("Waiting for you")
	return b
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.t.Fatalf("%v\nthe page:\n%s", err, b.text())
	}
}

func (b *tab) open(path string) {
	b.t.Helper()
	if strings.HasPrefix(path, "/") {
		path = b.url + path
	}
	b.do(chromedp.Navigate(path))
}

func (b *tab) click(selector string) {
	b.t.Helper()
	b.do(chromedp.WaitEnabled(chromedp.CSS(selector)), chromedp.Click(chromedp.CSS(selector)))
}

// press sends a key's text with its going down, as a keyboard does, so that a page can withhold it.
func (b *tab) press(keys string) {
	for _, key := range keys {
		events := kb.Encode(key)
		events[0].Text = events[1].Text
		must(chromedp.Call(b.ctx, input.DispatchKeyEvent, *events[0]))
		must(chromedp.Call(b.ctx, input.DispatchKeyEvent, *events[len(events)-1]))
	}
}

func eval[T any](b *tab, script string) T {
	b.t.Helper()
	v, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
	if err != nil {
		b.t.Fatalf("%.200s: %v", script, err)
	}
	return v
}

func (b *tab) text() string {
	text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText")) // only for a failure's message
	return text
}

// until waits for a condition, also across the loading of another page.
func (b *tab) until(format string, args ...any) {
	b.t.Helper()
	condition := fmt.Sprintf(format, args...)
	ticker, deadline := time.NewTicker(20*time.Millisecond), time.Now().Add(patience)
	defer ticker.Stop()
	for now := range ticker.C {
		ok, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](`document.readyState === "complete" && !!(`+condition+`)`))
		if ok {
			return
		}
		if now.After(deadline) {
			b.t.Fatalf("never true: %s (%v)\nthe page:\n%s", condition, err, b.text())
		}
	}
}

func (b *tab) sees(text string) {
	b.t.Helper()
	b.until(`document.body.innerText.includes(%q)`, text)
}

func (b *tab) count(selector string) int {
	b.t.Helper()
	return eval[int](b, fmt.Sprintf(`document.querySelectorAll(%q).length`, selector))
}

// place returns where an element is on the screen.
func (b *tab) place(selector string) string {
	b.t.Helper()
	return eval[string](b, fmt.Sprintf(`JSON.stringify(document.querySelector(%q).getBoundingClientRect())`, selector))
}
