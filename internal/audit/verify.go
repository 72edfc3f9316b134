package audit

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/store"
)

// Verify checks a database, which others may be writing, and changes nothing.
// What is wrong with it is in the report; an error means that it could not be
// checked. key may be nil only if the log has never been sealed.
func Verify(ctx context.Context, s *store.Store, key *PublicKey, opts Options) (*Report, error) {
	v := &verifier{store: s, key: key, report: newReport()}
	var err error
	if v.witness, err = newWitness(key, opts.Checkpoint); err != nil {
		return nil, err
	}
	// In this order, the head is never behind the seal.
	if v.last, err = s.LastSeal(ctx); err != nil {
		return nil, err
	}
	if v.report.Events, err = s.Head(ctx); err != nil {
		return nil, err
	}
	r := v.report
	if sealed(v.last) {
		if key == nil {
			return nil, call.Errorf(ErrWrongKey, "the log is sealed with the audit key %s; verifying takes its public half", logName(v.last.Checkpoint))
		}
		t, err := key.openSeal(v.last)
		if errors.Is(err, ErrWrongKey) {
			return nil, err
		}
		if err != nil {
			r.add(0, "", "%v", err)
		}
		v.end = t.size
	}
	// Walking the log costs about a quarter of what reading the records does.
	total := 5 * r.Events
	if err := v.checkLog(ctx, func(seq int64) { opts.Progress.tell(seq, total) }); err != nil {
		return nil, err
	}
	v.witness.end(r)
	r.Unsealed = max(0, r.Events-r.Sealed)
	err = checkRecords(ctx, s, r, func(read int64) { opts.Progress.tell(r.Events+4*read, total) })
	if errors.Is(err, call.ErrDamaged) {
		r.add(0, "", "%v", err)
	} else if err != nil {
		return nil, err
	}
	opts.Progress.tell(total, total)
	return r, nil
}

type verifier struct {
	store   *store.Store
	key     *PublicKey
	report  *Report
	witness witness
	// last is the newest seal as of the start, and end its size if it is sound.
	last store.Seal
	end  int64
	tree tree
	// astray is set while the tree is known to be wrong, until a seal puts it right.
	astray bool
	// seen is the last event read.
	seen int64
}

// A found is an event as the log has it now.
type found struct {
	seq int64
	tag tag
}

func (v *verifier) checkLog(ctx context.Context, tell func(seq int64)) error {
	err := v.store.Bodies(ctx, math.MinInt64, 0, func(seq int64, _ []byte) error {
		v.report.add(seq, "", "event %d was inserted before the start of the log", seq)
		return nil
	})
	end := max(v.report.Events, v.end)
	for block := int64(0); err == nil && end > 0 && block <= blockOf(end); block++ {
		var events []found
		if events, err = v.checkBlock(ctx, block); err == nil && len(events) == 0 && block >= blockOf(v.end) {
			// A forged seq can be any number, so the empty stretch before it is not walked.
			var next []store.Entry
			next, err = v.store.Log(ctx, store.LogQuery{EventFilter: call.EventFilter{After: block * blockSize, Limit: 1}})
			if len(next) == 0 {
				break
			}
			block = max(block, blockOf(next[0].Seq)-1)
		}
		tell(v.seen)
	}
	v.missingUpTo(end)
	return err
}

// missingUpTo reports the events after the last one read.
func (v *verifier) missingUpTo(last int64) {
	switch {
	case last <= v.seen:
		return
	case last == v.seen+1:
		v.report.add(last, "", "event %d was removed", last)
	default:
		v.report.add(v.seen+1, "", "events %d to %d were removed", v.seen+1, last)
	}
	v.astray = true
}

func (v *verifier) checkBlock(ctx context.Context, block int64) (events []found, err error) {
	seal, signed, err := v.sealOf(ctx, block)
	if err != nil {
		return nil, err
	}
	from, matches := block*blockSize, false
	err = v.store.Bodies(ctx, from, from+min(blockSize, v.report.Events-from), func(seq int64, body []byte) error {
		v.missingUpTo(seq - 1)
		leaf := tlog.RecordHash(body)
		v.seen, events = seq, append(events, found{seq, tagOf(leaf)})
		if v.tree.add(leaf); !v.astray {
			v.witness.see(&v.tree, v.report)
			matches = matches || seq == signed.size && v.tree.head() == signed.head()
		}
		return nil
	})
	if err != nil || signed.size == 0 {
		return events, err
	}
	v.report.Sealed = signed.size
	if !matches {
		named, err := v.name(ctx, seal, events)
		if err != nil {
			return nil, err
		}
		if !named && !v.astray && v.seen >= signed.size {
			v.report.add(0, "", "events %d to %d are not those that were sealed", from+1, signed.size)
		}
		// Going on from the signed tree keeps one change from hiding the next.
		v.tree, v.astray = signed, signed.size%blockSize != 0
	}
	return events, nil
}

// sealOf returns a block's seal and the tree that it vouches for, which is
// empty if the block has no sound seal.
func (v *verifier) sealOf(ctx context.Context, block int64) (seal store.Seal, signed tree, err error) {
	if !sealed(v.last) || block > v.last.Block || block == v.last.Block && v.end == 0 {
		return seal, signed, nil
	}
	if seal = v.last; block < v.last.Block {
		if seal, err = v.store.SealUpTo(ctx, block); err != nil {
			return seal, signed, err
		}
		if !sealed(seal) || seal.Size != (block+1)*blockSize {
			v.report.add(0, "", "the seal of events %d to %d is missing", block*blockSize+1, (block+1)*blockSize)
			return seal, signed, nil
		}
	}
	if signed, err = v.key.openSeal(seal); err != nil {
		v.report.add(0, "", "%v", err)
	}
	return seal, signed, nil
}

// name compares a block's events with the tags of its seal, and reports those that differ.
func (v *verifier) name(ctx context.Context, seal store.Seal, events []found) (named bool, err error) {
	first := seal.Block*blockSize + 1
	var tags []tag
	sealedAs, nowAt := map[tag]int64{}, map[tag]int64{}
	for i := range seal.Size - first + 1 {
		tags = append(tags, tag(seal.Tags[int(i)*len(tag{}):]))
		sealedAs[tags[i]] = first + i
	}
	for _, e := range events {
		nowAt[e.tag] = e.seq
	}
	events = slices.DeleteFunc(slices.Clone(events), func(e found) bool { return e.seq > seal.Size })
	for i := 0; i < len(events); i++ {
		e := events[i]
		was := tags[e.seq-first]
		if e.tag == was {
			continue
		}
		named = true
		origin, moved := sealedAs[e.tag]
		_, survives := nowAt[was]
		what := "was changed"
		switch {
		case moved:
			what = fmt.Sprintf("was moved: it was sealed as event %d", origin)
			if !survives {
				what = fmt.Sprintf("was removed, and event %d put in its place", origin)
			}
			// One removal or insertion shifts all that follows; that is one problem.
			run := i
			for i+1 < len(events) && sealedAs[events[i+1].tag]-events[i+1].seq == origin-e.seq {
				i++
			}
			if i > run {
				what += fmt.Sprintf(", and the next %d moved with it", i-run)
			}
		case survives:
			what = "was inserted"
		}
		entries, err := v.store.Log(ctx, store.LogQuery{EventFilter: call.EventFilter{After: e.seq - 1, Limit: 1}})
		if err != nil && !errors.Is(err, call.ErrDamaged) {
			return named, err
		}
		subject := ""
		if len(entries) > 0 && (survives || !moved) {
			subject = entries[0].Subject
			what = fmt.Sprintf("(of %.80s) %s", subject, what)
		}
		v.report.add(e.seq, subject, "event %d %s", e.seq, what)
	}
	return named, nil
}
