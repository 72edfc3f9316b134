// Package desktop raises a notification on the desktop of whoever runs sayso.
package desktop

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/channel"
	"github.com/sayso/sayso/internal/childenv"
	"github.com/sayso/sayso/internal/display"
)

// A Sender uses notify-send, osascript or PowerShell.
type Sender struct{}

// Alert marks it as a [channel.Alert].
func (Sender) Alert() {}

// Send shows the notice.
func (Sender) Send(ctx context.Context, n channel.Notice) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	argv, env := commandFor(runtime.GOOS, "sayso: "+n.Title(), body(n))
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env, cmd.WaitDelay = append(childenv.Environ(), env...), 200*time.Millisecond
	switch out, err := cmd.CombinedOutput(); {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return nil
	case errors.Is(err, exec.ErrNotFound):
		return fmt.Errorf("desktop notifications need %s: %w", argv[0], exec.ErrNotFound)
	default:
		return fmt.Errorf("%s: %w: %s", argv[0], err, strings.Join(strings.Fields(string(out)), " "))
	}
}

func body(n channel.Notice) string {
	v := n.View(display.MinLimit)
	var args []string
	for _, f := range v.Fields {
		args = append(args, f.Name+": "+strings.ReplaceAll(f.Text, "\n", " ⏎ "))
	}
	next := "To decide, run: sayso review"
	if v.State == call.Unknown {
		next = "To settle it, run: sayso resolve " + v.ID
	}
	return "Asked by " + channel.Shorten(v.Who, 60) + "\n" + channel.Shorten(strings.Join(args, ", "), 160) + "\n" + next
}

// notify-send reads backslash escapes in the body, and the desktop reads markup.
var literal = strings.NewReplacer(`\`, `\\`, "&", "&amp;", "<", "&lt;", ">", "&gt;")

// toast borrows PowerShell's own identity, since Windows shows only those of installed apps.
const toast = `$ErrorActionPreference = 'Stop'; ` +
	`$m = [Windows.UI.Notifications.ToastNotificationManager, Windows.UI.Notifications, ContentType = WindowsRuntime]; ` +
	`$x = $m::GetTemplateContent('ToastText02'); $t = $x.GetElementsByTagName('text'); ` +
	`$t.Item(0).InnerText = $env:NOTICE_TITLE; $t.Item(1).InnerText = $env:NOTICE_BODY; ` +
	`$m::CreateToastNotifier('{1AC14E77-02E7-4E5D-B744-2EB1AE5198B7}\WindowsPowerShell\v1.0\powershell.exe').Show(` +
	`[Windows.UI.Notifications.ToastNotification]::new($x))`

// commandFor never puts the text into a script.
func commandFor(system, title, body string) (argv, env []string) {
	switch system {
	case "darwin":
		script := "display notification (item 2 of argv) with title (item 1 of argv)"
		return []string{"osascript", "-e", "on run argv", "-e", script, "-e", "end run", "--", title, body}, nil
	case "windows":
		return []string{"powershell", "-NoProfile", "-NonInteractive", "-Command", toast}, []string{"NOTICE_TITLE=" + title, "NOTICE_BODY=" + body}
	}
	return []string{"notify-send", "--app-name=sayso", "--", title, literal.Replace(body)}, nil
}
