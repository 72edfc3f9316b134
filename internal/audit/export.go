package audit

import (
	"bufio"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/store"
)

// format names the layout of an export: a header, then a line for each event.
const format = "sayso-audit/1"

// unseen holds the characters that act on a terminal or hide text. They are
// written as escapes. The list is part of the format, so it cannot follow Unicode's.
var unseen = &unicode.RangeTable{
	R16: []unicode.Range16{
		{Lo: 0x7F, Hi: 0x9F, Stride: 1}, {Lo: 0x61C, Hi: 0x61C, Stride: 1}, {Lo: 0x200B, Hi: 0x200F, Stride: 1},
		{Lo: 0x2028, Hi: 0x202E, Stride: 1}, {Lo: 0x2060, Hi: 0x206F, Stride: 1}, {Lo: 0xFEFF, Hi: 0xFEFF, Stride: 1},
	},
	R32: []unicode.Range32{{Lo: 0xE0000, Hi: 0xE01EF, Stride: 1}},
}

// Export writes the sealed part of the log as JSON Lines. It verifies what it
// writes, and reports as VerifyExport would; a damaged log is still written out.
func Export(ctx context.Context, s *store.Store, key *PublicKey, checkpoint string, w io.Writer, progress Progress) (*Report, error) {
	check, err := newExportCheck(key, checkpoint, Options{Progress: progress})
	if err != nil {
		return nil, err
	}
	out := bufio.NewWriterSize(w, 64<<10)
	_, _ = out.Write(append(header(checkpoint), '\n')) // here and below: a later write or Flush repeats the error
	q := store.LogQuery{EventFilter: call.EventFilter{Limit: blockSize}, Until: check.head.N}
	for q.After < q.Until {
		entries, err := s.Log(ctx, q)
		if err != nil {
			return nil, err
		}
		if len(entries) == 0 {
			break
		}
		for _, e := range entries {
			q.After = e.Seq
			line := lineOf(e.Seq, tagOf(tlog.RecordHash(e.Body)), e.Body, e.Content)
			check.line(line)
			if _, err := out.Write(append(line, '\n')); err != nil {
				return nil, err
			}
		}
	}
	if err := out.Flush(); err != nil {
		return nil, err
	}
	if !check.erasures.balanced() {
		if overtaken, err := prunedAfter(ctx, s, check.head.N); err != nil || overtaken {
			return nil, errors.Join(err, call.Errorf(call.ErrConflict, "the log was pruned while it was being exported; export again"))
		}
	}
	return check.end(), nil
}

func prunedAfter(ctx context.Context, s *store.Store, seq int64) (bool, error) {
	head, err := s.Head(ctx)
	for q := (store.LogQuery{EventFilter: call.EventFilter{After: seq, Limit: blockSize}, Until: head}); err == nil && q.After < head; {
		var entries []store.Entry
		entries, err = s.Log(ctx, q)
		q.After = head
		for _, entry := range entries {
			if e, err := entry.Decode(); err == nil && e.Type == call.EventPruned {
				return true, nil
			}
			q.After = entry.Seq
		}
	}
	return false, err
}

func header(checkpoint string) []byte {
	line, _ := jsontext.AppendQuote([]byte(`{"format":"`+format+`","checkpoint":`), checkpoint) // a signed note is UTF-8
	return append(line, '}')
}

// lineOf writes an event in the one way that verifies. stored is a salt and then JSON, or nil.
func lineOf(seq int64, t tag, body, stored []byte) []byte {
	line := fmt.Appendf(make([]byte, 0, len(body)+len(stored)+128), `{"seq":%d,"event":`, seq)
	line = appendVisible(line, body)
	if stored != nil {
		salt := stored[:min(len(stored), store.SaltSize)]
		line = appendVisible(append(line, `,"content":`...), stored[len(salt):])
		line = append(base64.StdEncoding.AppendEncode(append(line, `,"salt":"`...), salt), '"')
	}
	return append(base64.StdEncoding.AppendEncode(append(line, `,"tag":"`...), t[:]), `"}`...)
}

// appendVisible copies compact JSON. Sound JSON has control characters only
// inside strings, where an escape means the same.
func appendVisible(dst, value []byte) []byte {
	for _, r := range string(value) {
		if r >= ' ' && (r < 0x7F || !unicode.Is(unseen, r)) {
			dst = utf8.AppendRune(dst, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			dst = fmt.Appendf(dst, `\u%04x`, unit)
		}
	}
	return dst
}
