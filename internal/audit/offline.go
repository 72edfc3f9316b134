package audit

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/life"
	"github.com/sayso/sayso/internal/store"
)

// longestLine allows for the largest result with every character escaped.
const longestLine = 8 * call.MaxOutput

// A tool's result may repeat a name.
var asStored = jsontext.AllowDuplicateNames(true)

// VerifyExport checks an export with nothing but the public key.
func VerifyExport(ctx context.Context, r io.Reader, key *PublicKey, opts Options) (*Report, error) {
	lines := bufio.NewScanner(asUTF8(r))
	lines.Buffer(make([]byte, 64<<10), longestLine)
	var first struct {
		Format     string `json:"format"`
		Checkpoint string `json:"checkpoint"`
	}
	if !lines.Scan() && lines.Err() != nil {
		return nil, lines.Err()
	}
	if json.Unmarshal(lines.Bytes(), &first) != nil || first.Format != format || !bytes.Equal(lines.Bytes(), header(first.Checkpoint)) {
		return nil, call.Errorf(call.ErrInvalid, "it is not an audit export: the first line is not a header of the format %s", format)
	}
	check, err := newExportCheck(key, first.Checkpoint, opts)
	if err != nil {
		return nil, err
	}
	for ctx.Err() == nil && lines.Scan() {
		if len(lines.Bytes()) > 0 {
			check.line(lines.Bytes())
		}
	}
	if err := errors.Join(ctx.Err(), lines.Err()); err != nil {
		return nil, err
	}
	return check.end(), nil
}

// An exportCheck follows an export's lines.
type exportCheck struct {
	report   *Report
	head     tlog.Tree
	tree     tree
	witness  witness
	progress Progress
	erasures erasures
	seen     int64
}

func newExportCheck(key *PublicKey, checkpoint string, opts Options) (c *exportCheck, err error) {
	c = &exportCheck{report: newReport(), progress: opts.Progress, erasures: erasures{secret: rand.Text(), open: map[string]int64{}}}
	if c.head, err = key.open("the export's checkpoint", checkpoint); err != nil {
		return nil, err
	}
	c.witness, err = newWitness(key, opts.Checkpoint)
	return c, err
}

func (c *exportCheck) line(text []byte) {
	var l struct {
		Seq     int64          `json:"seq"`
		Event   jsontext.Value `json:"event"`
		Content jsontext.Value `json:"content"`
		Salt    []byte         `json:"salt"`
		Tag     tag            `json:"tag"`
	}
	r := c.report
	if c.seen++; json.Unmarshal(text, &l, asStored) != nil {
		r.add(c.seen, "", "the line of event %d cannot be read", c.seen)
		return
	}
	if l.Seq != c.seen {
		r.add(c.seen, "", "event %d stands where event %d belongs", l.Seq, c.seen)
		c.seen = l.Seq
	}
	// Formatting undoes the escapes, which gives the stored bytes again.
	body, _ := jsontext.AppendFormat(nil, l.Event, asStored) // if it is absent, the comparison below fails
	var stored []byte
	if l.Content != nil {
		stored, _ = jsontext.AppendFormat(l.Salt, l.Content, asStored)
	}
	leaf := tlog.RecordHash(body)
	c.tree.add(leaf)
	c.witness.see(&c.tree, r)
	e, err := store.DecodeEvent(body, stored)
	switch {
	case tagOf(leaf) != l.Tag || !bytes.Equal(text, lineOf(l.Seq, l.Tag, body, stored)):
		r.add(l.Seq, e.Subject, "event %d was changed", l.Seq)
	case err != nil:
		r.add(l.Seq, e.Subject, "event %d %v", l.Seq, err)
	case e.Pruned:
		c.erasures.add(e.Subject, 1)
	case e.Type == call.EventPruned:
		var data life.Pruning
		_ = json.Unmarshal(e.Data, &data) // then it accounts for nothing
		c.erasures.add(e.Subject, -int64(data.Erased))
		r.Pruned++
	}
	if c.tree.size%blockSize == 0 {
		c.progress.tell(c.tree.size, c.head.N)
	}
}

func (c *exportCheck) end() *Report {
	r := c.report
	r.Events, r.Sealed = c.seen, min(c.seen, c.head.N)
	switch {
	case c.seen < c.head.N:
		r.add(0, "", "the export is cut short: it ends at event %d of %d", c.seen, c.head.N)
	case c.seen > c.head.N:
		r.add(0, "", "the export goes on past event %d, where its checkpoint ends", c.head.N)
	case r.OK && c.tree.head() != c.head:
		r.add(0, "", "the events are not those that the export's checkpoint signs")
	case !c.erasures.balanced() && c.erasures.open == nil:
		r.add(0, "", "content is missing that no pruning accounts for")
	default:
		for _, subject := range slices.Sorted(maps.Keys(c.erasures.open)) {
			r.add(0, subject, "the content that %.80s lacks is not what pruning accounts for", subject)
		}
	}
	c.witness.end(r)
	c.progress.tell(c.head.N, c.head.N)
	return r
}

// erasures checks that each subject lacks as many contents as its pruning says,
// though the pruning may come millions of lines later. Each subject counts with
// a weight that a forger cannot know, so one sum does for all of them.
type erasures struct {
	secret string
	sum    uint64
	// open serves only to name the subjects, and is dropped if it grows large.
	open map[string]int64
}

const mostOpenErasures = 50_000

func (e *erasures) add(subject string, n int64) {
	weight := sha256.Sum256([]byte(e.secret + subject))
	e.sum += uint64(n) * (binary.BigEndian.Uint64(weight[:]) | 1)
	if len(e.open) == mostOpenErasures {
		e.open = nil
	}
	if e.open != nil {
		if e.open[subject] += n; e.open[subject] == 0 {
			delete(e.open, subject)
		}
	}
}

func (e *erasures) balanced() bool { return e.sum == 0 }
