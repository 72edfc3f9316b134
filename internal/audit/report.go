package audit

import (
	"fmt"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/sayso/sayso/call"
)

// mostProblems bounds the list in a Report.
const mostProblems = 100

// Progress is told how much of a long run is done. It may be nil.
type Progress func(done, total int64)

func (p Progress) tell(done, total int64) {
	if p != nil && total > 0 {
		p(min(done, total), total)
	}
}

// Options are for verifying a database or an export.
type Options struct {
	// Checkpoint, if set, was kept elsewhere. The log must continue it.
	Checkpoint string
	Progress   Progress
}

// A Report is what verifying found.
type Report struct {
	OK bool `json:"ok"`
	// Events is the length of the log. The first Sealed are under a signature;
	// nothing vouches for the Unsealed rest.
	Events   int64 `json:"events"`
	Sealed   int64 `json:"sealed"`
	Unsealed int64 `json:"unsealed"`
	// Pruned counts the calls and threads whose content was lawfully erased.
	Pruned int64 `json:"pruned"`
	// Problems holds the first 100, and More counts the rest.
	Problems []Problem `json:"problems"`
	More     int64     `json:"more_problems,omitzero"`
}

// A Problem is one sign of damage or tampering.
type Problem struct {
	// Seq and Subject say which event and record it is about, where that is known.
	Seq     int64  `json:"seq,omitzero"`
	Subject string `json:"subject,omitempty"`
	Detail  string `json:"detail"`
}

func newReport() *Report { return &Report{OK: true, Problems: []Problem{}} }

func (r *Report) add(seq int64, subject, format string, args ...any) {
	r.OK = false
	if len(r.Problems) == mostProblems {
		r.More++
		return
	}
	r.Problems = append(r.Problems, Problem{seq, subject, fmt.Sprintf(format, args...)})
}

// A witness holds a log to a checkpoint that was kept elsewhere.
type witness struct{ head tlog.Tree }

func newWitness(key *PublicKey, checkpoint string) (w witness, err error) {
	if checkpoint == "" {
		return w, nil
	}
	if key == nil {
		return w, call.Errorf(call.ErrInvalid, "checking a checkpoint takes the public audit key")
	}
	w.head, err = key.open("the checkpoint given", checkpoint)
	return w, err
}

// see is called after each leaf.
func (w witness) see(t *tree, r *Report) {
	if t.size == w.head.N && t.head() != w.head {
		r.add(0, "", "the first %d events are not those of the checkpoint given: the log was rewritten, or rolled back and continued", t.size)
	}
}

func (w witness) end(r *Report) {
	switch {
	case r.Events < w.head.N:
		r.add(0, "", "the log was rolled back: it ends at event %d, but the checkpoint given covers %d", r.Events, w.head.N)
	case r.Sealed < w.head.N:
		r.add(0, "", "the seals were rolled back: they end at event %d, but the checkpoint given covers %d", r.Sealed, w.head.N)
	}
}
