package audit

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/store"
)

// ErrWrongKey means that a checkpoint was not signed with the key given.
var ErrWrongKey = errors.New("wrong audit key")

// blockSize is how many events share a stored seal. It is part of the stored format.
const blockSize = 1024

// blockOf returns the block that holds an event.
func blockOf(seq int64) int64 { return (seq - 1) / blockSize }

// sign returns a checkpoint: the log's name, its size and its root, as a signed note.
func (k *Key) sign(head tlog.Tree) (string, error) {
	signed, err := note.Sign(&note.Note{Text: fmt.Sprintf("%s\n%d\n%s\n", k.signer.Name(), head.N, head.Hash)}, k.signer)
	return string(signed), err
}

// logName returns, quoted, the name that a checkpoint gives itself.
func logName(checkpoint string) string {
	name, _, _ := strings.Cut(checkpoint, "\n")
	return fmt.Sprintf("%+.60q", name)
}

// open checks a checkpoint's signature. what names the checkpoint in errors.
func (p *PublicKey) open(what, checkpoint string) (head tlog.Tree, err error) {
	checkpoint = strings.TrimSpace(checkpoint) + "\n"
	n, err := note.Open([]byte(checkpoint), note.VerifierList(p.verifier))
	if _, ok := errors.AsType[*note.UnverifiedNoteError](err); ok {
		return head, call.Errorf(ErrWrongKey, "%s is not signed with the audit key %q; it names the key %s",
			what, p.verifier.Name(), logName(checkpoint))
	}
	if _, ok := errors.AsType[*note.InvalidSignatureError](err); ok {
		return head, call.Errorf(call.ErrDamaged, "%s has a bad signature", what)
	}
	if err == nil {
		if lines := strings.Split(n.Text, "\n"); len(lines) == 4 && lines[0] == p.verifier.Name() {
			var errs [2]error
			head.N, errs[0] = strconv.ParseInt(lines[1], 10, 64)
			head.Hash, errs[1] = tlog.ParseHash(lines[2])
			if errors.Join(errs[:]...) == nil && head.N >= 0 {
				return head, nil
			}
		}
	}
	return tlog.Tree{}, call.Errorf(call.ErrDamaged, "%s cannot be read as a signed checkpoint", what)
}

// openSeal returns the tree that a stored seal's signature vouches for.
func (p *PublicKey) openSeal(seal store.Seal) (tree, error) {
	what := fmt.Sprintf("the stored checkpoint of %d events", seal.Size)
	head, err := p.open(what, seal.Checkpoint)
	if err != nil {
		return tree{}, err
	}
	t, ok := unpackTree(head, seal.Edge)
	if !ok || head.N == 0 || head.N != seal.Size || blockOf(head.N) != seal.Block || int64(len(seal.Tags)/len(tag{})) != head.N-seal.Block*blockSize {
		return tree{}, call.Errorf(call.ErrDamaged, "%s disagrees with the hashes stored beside it", what)
	}
	return t, nil
}

// sealed reports whether a query found a seal. Every stored one has an edge.
func sealed(seal store.Seal) bool { return seal.Edge != nil || seal.Checkpoint != "" }
