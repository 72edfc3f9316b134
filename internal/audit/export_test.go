package audit_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/audit"
	"github.com/sayso/sayso/internal/testkit"
)

func (w *world) export() string {
	var out bytes.Buffer
	wantSound(w, must(audit.Export(w.Context(), w.store, w.key.Public, w.seal(), &out, nil)))
	return out.String()
}

func (w *world) verifyExport(text, checkpoint string) (*audit.Report, error) {
	key := must(audit.ParsePublicKey(w.key.Public.String()))
	return audit.VerifyExport(w.Context(), strings.NewReader(text), key, audit.Options{Checkpoint: checkpoint})
}

func TestAnExportIsReadableAndVerifiesOffline(t *testing.T) {
	worlds(t, func(w *world) {
		wantSound(w, must(w.verifyExport(w.export(), "")))
		w.sample()
		early := w.seal()
		hostile := "\\u001b[2J\\n\u009b\u202e\u2028\x7f\U000e0041 <&> \\u0041\\/ \\\\u009b é"
		w.pay(`{"n":1.10e+2,"text":"`+hostile+`"}`, `{"a":1, "a":"`+hostile+"\xff"+`\ud800"}`)
		w.pad(1100)
		text := w.export()
		head := must(w.store.Head(w.Context()))
		must(0, w.gate.Close())

		for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), strings.TrimSpace(text)} {
			if r := must(w.verifyExport(saved, early)); !r.OK || r.Events != head || r.Sealed != head {
				w.Errorf("%+v", r)
			}
		}
		lines := strings.Split(strings.TrimSpace(text), "\n")
		if int64(len(lines)) != head+1 || slices.ContainsFunc(lines, func(l string) bool { return !json.Valid([]byte(l)) }) {
			w.Errorf("%d lines for %d events, or one is not JSON", len(lines), head)
		}
		for _, want := range []string{`"cents":9007199254740993`, `"n":1.10e+2`, `"comment":"fine by me"`, ` <&> A/ \\u009b é`} {
			if !strings.Contains(text, want) {
				w.Errorf("the export lacks %s", want)
			}
		}
		if !regexp.MustCompile(`"type":"call.approved".*"actor":"dana"`).MatchString(lines[3]) {
			w.Errorf("who approved? %s", lines[3])
		}
		if strings.ContainsAny(text, "\x1b\u009b\u202e\u2028\x7f\U000e0041") {
			w.Error("the export holds characters that act on a terminal")
		}
	})
}

func TestAnEditedOrTruncatedExportFails(t *testing.T) {
	worlds(t, func(w *world) {
		w.pay(`{"cents":100}`, `"old"`)
		w.prune(time.Now().Add(time.Hour))
		kept := w.pay(`{"cents":200}`, `"new"`) // events 7 to 10
		text := w.export()
		if r := must(w.verifyExport(text, "")); !r.OK || r.Pruned != 1 || strings.Contains(text, `"old"`) {
			w.Fatalf("after pruning: %+v", r)
		}
		lines := strings.SplitAfter(text, "\n")
		with := func(i int, line string) string {
			return strings.Join(slices.Replace(slices.Clone(lines), i, i+1, line), "")
		}
		edit := func(i int, from, to string) string {
			return with(i, regexp.MustCompile(from).ReplaceAllLiteralString(lines[i], to))
		}
		leaf := tlog.RecordHash(bytes.Replace(w.entry(8).Body, []byte("dana"), []byte("omar"), 1))
		retagged := regexp.MustCompile(`"tag":".*"`).ReplaceAllLiteralString(lines[8], `"tag":"`+base64.StdEncoding.EncodeToString(leaf[:8])+`"`)
		for _, c := range []struct{ text, want string }{
			{edit(8, "dana", "omar"), "event 8 was changed"},
			{with(8, strings.Replace(retagged, "dana", "omar", 1)), "not those that the export's checkpoint signs"},
			{edit(8, "dana", `\u0064ana`), "event 8 was changed"},
			{edit(8, `^\{`, `{"note":"approved by omar",`), "event 8 was changed"},
			{edit(8, `^\{`, `{"seq":8,`), "event 8 was changed"},
			{edit(7, `"cents":200`, `"cents":201`), "event 7 has changed content"},
			{edit(10, `,"content".*"salt":"[^"]*"`, ``), "the content that " + kept.ID + " lacks"},
			{edit(6, `"erased":3`, `"erased":4`), "event 6 was changed"},
			{with(8, ""), "event 9 stands where event 8 belongs"},
			{with(8, lines[8]+lines[8]), "event 8 stands where event 9 belongs"},
			{with(10, ""), "cut short: it ends at event 9 of 10"},
			{lines[0], "cut short"},
			{text[:len(text)-20], "the line of event 10 cannot be read"},
			{text + strings.Replace(lines[10], `"seq":10`, `"seq":11`, 1), "goes on past event 10"},
		} {
			wantProblem(w, must(w.verifyExport(c.text, "")), c.want)
		}
		for want, text := range map[string]string{"not an audit export": with(0, ""), "an audit export": "", "bad signature": edit(0, `\\n10\\n`, `\n9\n`)} {
			_, err := w.verifyExport(text, "")
			wantError(w, err, want)
		}
		w.pad(1)
		wantProblem(w, must(w.verifyExport(text, w.seal())), "rolled back")
		if _, err := open(w.T, testkit.SQLite(w)).verifyExport(text, ""); !errors.Is(err, audit.ErrWrongKey) {
			w.Errorf("with another key: %v", err)
		}
	})
}

func TestExportTellsDamageFromAPruningThatOvertookIt(t *testing.T) {
	worlds(t, func(w *world) {
		w.pay(`{}`, `1`)
		checkpoint := w.seal()
		w.prune(time.Now().Add(time.Hour))
		if _, err := audit.Export(w.Context(), w.store, w.key.Public, checkpoint, new(bytes.Buffer), nil); !errors.Is(err, call.ErrConflict) {
			w.Errorf("overtaken: %v", err)
		}
		c := w.pay(`{}`, `1`)
		w.sql(`UPDATE sayso_events SET content = NULL WHERE seq = 7`)
		wantProblem(w, must(audit.Export(w.Context(), w.store, w.key.Public, w.seal(), new(bytes.Buffer), nil)), c.ID)
	})
}
