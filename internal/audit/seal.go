package audit

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/store"
)

const (
	sealEvery = time.Second
	// sealsInCommit bounds the memory that a backlog takes, and the work that an interruption loses.
	sealsInCommit = 32
	// lastSealTime bounds the seal that Run makes as it stops.
	lastSealTime = 5 * time.Second
)

// Seal seals every event committed so far, and returns the checkpoint. Any
// number of processes may seal at once.
func Seal(ctx context.Context, s *store.Store, key *Key) (checkpoint string, err error) {
	return SealWith(ctx, s, key, nil)
}

// SealWith is Seal for a backlog that someone is watching.
func SealWith(ctx context.Context, s *store.Store, key *Key, progress Progress) (checkpoint string, err error) {
	return (&sealer{store: s, key: key}).seal(ctx, progress)
}

// Run seals every second until ctx ends, and then once more. A failure is
// logged when it begins and every minute that it lasts; nothing is signed
// meanwhile. Run returns the failure of its last seal.
func Run(ctx context.Context, s *store.Store, key *Key, log *slog.Logger) error {
	sl := &sealer{store: s, key: key}
	ticker := time.NewTicker(sealEvery)
	defer ticker.Stop()
	for failures := 0; ctx.Err() == nil; {
		if _, err := sl.seal(ctx, nil); err == nil {
			failures = 0
		} else if ctx.Err() == nil {
			if failures%60 == 0 {
				log.Error("the audit log is not being sealed", "error", err)
			}
			failures++
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
	parting, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastSealTime)
	defer cancel()
	_, err := sl.seal(parting, nil)
	if err != nil && !errors.Is(err, call.ErrClosed) {
		log.Error("the audit log was left unsealed", "error", err)
	}
	return err
}

// A sealer remembers the last tree that it signed or accepted, and goes on only
// from there. While it runs, deleting seals cannot get a rewritten log signed.
type sealer struct {
	store *store.Store
	key   *Key
	known tree
}

func refuse(format string, args ...any) error {
	return call.Errorf(call.ErrDamaged, "the log will not be sealed: "+format+"; run sayso audit verify", args...)
}

func (sl *sealer) seal(ctx context.Context, progress Progress) (string, error) {
	last, err := sl.store.LastSeal(ctx)
	if err != nil {
		return "", err
	}
	var t tree
	if sealed(last) {
		if t, err = sl.key.Public.openSeal(last); errors.Is(err, call.ErrDamaged) {
			err = refuse("%v", err)
		}
	}
	if err == nil {
		err = sl.follow(ctx, t)
	}
	if err != nil {
		return "", err
	}
	head, err := sl.store.Head(ctx)
	if err != nil {
		return "", err
	}
	if head < t.size {
		return "", refuse("it ends at event %d, but %d were sealed", head, t.size)
	}
	var seals []store.Seal
	for from := t.size; t.size < head; {
		if last, err = sl.extend(ctx, &t, last.Tags, head); err != nil {
			return "", err
		}
		if seals = append(seals, last); len(seals) == sealsInCommit || t.size == head {
			if err := sl.store.PutSeals(ctx, seals); err != nil {
				return "", err
			}
			sl.known, seals = t.clone(), nil
			progress.tell(t.size-from, head-from)
		}
	}
	if t.size == 0 {
		return sl.key.sign(t.head())
	}
	return last.Checkpoint, nil
}

// follow checks that the stored tree, which others may have extended, continues the known one.
func (sl *sealer) follow(ctx context.Context, stored tree) error {
	if t := sl.known.clone(); t.size > 0 {
		if stored.size < t.size {
			return refuse("it was rolled back from %d sealed events to %d", t.size, stored.size)
		}
		for t.size < stored.size {
			if _, err := sl.read(ctx, &t, stored.size); err != nil {
				return err
			}
		}
		if t.head() != stored.head() {
			return refuse("its last checkpoint does not continue the one of %d events", sl.known.size)
		}
	}
	sl.known = stored.clone()
	return nil
}

// extend seals up to the end of the next event's block. tags are those of the seal before.
func (sl *sealer) extend(ctx context.Context, t *tree, tags []byte, head int64) (seal store.Seal, err error) {
	if t.size%blockSize == 0 {
		tags = nil
	}
	added, err := sl.read(ctx, t, head)
	if err != nil {
		return seal, err
	}
	seal = store.Seal{Block: blockOf(t.size), Size: t.size, Edge: t.packEdge(), Tags: slices.Concat(tags, added)}
	seal.Checkpoint, err = sl.key.sign(t.head())
	return seal, err
}

// read adds events up to head, or to the end of the next one's block, and returns their tags.
func (sl *sealer) read(ctx context.Context, t *tree, head int64) (tags []byte, err error) {
	until := min(head, (blockOf(t.size+1)+1)*blockSize)
	err = sl.store.Bodies(ctx, t.size, until, func(seq int64, body []byte) error {
		if seq == t.size+1 {
			leaf := tlog.RecordHash(body)
			t.add(leaf)
			tags = append(tags, leaf[:len(tag{})]...)
		}
		return nil
	})
	if err == nil && t.size < until {
		err = refuse("event %d is missing", t.size+1)
	}
	return tags, err
}
