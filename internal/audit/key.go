package audit

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/durable"
	"github.com/sayso/sayso/internal/store"
)

const privatePrefix = "PRIVATE+KEY+"

// A PublicKey checks checkpoints. Its name is also the name of the log.
type PublicKey struct {
	text     string
	verifier note.Verifier
}

// String returns the key on one line, as ParsePublicKey takes it.
func (p *PublicKey) String() string { return p.text }

// ParsePublicKey reads a key of the form NAME+ID+KEY.
func ParsePublicKey(text string) (*PublicKey, error) {
	text = strings.TrimSpace(text)
	verifier, err := note.NewVerifier(text)
	if err != nil {
		return nil, call.Errorf(call.ErrInvalid, "it is not a public audit key, which reads NAME+ID+KEY")
	}
	return &PublicKey{text, verifier}, nil
}

// ReadPublicKey reads a file that holds either half of a key.
func ReadPublicKey(path string) (*PublicKey, error) {
	text, err := ReadText(path)
	if err != nil {
		return nil, err
	}
	if key, err := parseKey(text); err == nil {
		return key.Public, nil
	}
	public, err := ParsePublicKey(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return public, nil
}

// ReadText reads a key or a checkpoint, however an editor or shell has saved it.
func ReadText(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }() // it was only read
	text, err := io.ReadAll(io.LimitReader(asUTF8(f), 64<<10))
	return string(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))), err
}

func asUTF8(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

// A Key signs checkpoints.
type Key struct {
	Public *PublicKey
	signer note.Signer
}

// PublicPath returns where the public half of the key at path is kept.
func PublicPath(path string) string { return path + ".pub" }

// OpenKey reads the key at path. If there is none and the log has never been
// sealed, it makes one, with mode 0600 and with its public half beside it.
func OpenKey(ctx context.Context, s *store.Store, path string) (*Key, error) {
	// These come first: whoever sealed, or wrote the public half, had stored the key by then.
	_, noPublic := os.Stat(PublicPath(path))
	last, err := s.LastSeal(ctx)
	if err != nil {
		return nil, err
	}
	text, err := ReadText(path)
	if errors.Is(err, fs.ErrNotExist) {
		if sealed(last) {
			return nil, call.Errorf(call.ErrInvalid, "the log is sealed with the audit key %s, but there is no key at %s; "+
				"copy the key there, or set audit_key", logName(last.Checkpoint), path)
		}
		if noPublic == nil {
			return nil, call.Errorf(call.ErrInvalid, "there is no audit key at %s, but there is its public half; "+
				"copy the key there, or move %s away to have a new key made", path, PublicPath(path))
		}
		if err = createKey(path); err == nil || errors.Is(err, fs.ErrExist) {
			text, err = ReadText(path)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the audit key: %w", err)
	}
	key, err := parseKey(text)
	if err != nil {
		return nil, call.Errorf(call.ErrInvalid, "%s is not a private audit key", path)
	}
	if noPublic != nil {
		// A key may be mounted read-only, and its public half can always be derived.
		_ = createFile(PublicPath(path), 0o644, key.Public.text)
	}
	return key, nil
}

func createKey(path string) error {
	private, _, err := note.GenerateKey(rand.Reader, "sayso-"+strings.ToLower(rand.Text()[:10]))
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return createFile(path, 0o600, private)
}

func createFile(path string, mode fs.FileMode, line string) error {
	return durable.Create(path, mode, func(draft string) error { return os.WriteFile(draft, []byte(line+"\n"), mode) })
}

func parseKey(text string) (*Key, error) {
	text = strings.TrimSpace(text)
	signer, err := note.NewSigner(text)
	if err != nil {
		return nil, err
	}
	// NewSigner has checked the form: the prefix, NAME+ID+, and then the algorithm's byte and a seed.
	seed, err := base64.StdEncoding.DecodeString(strings.SplitN(strings.TrimPrefix(text, privatePrefix), "+", 3)[2])
	if err != nil {
		return nil, err
	}
	text, err = note.NewEd25519VerifierKey(signer.Name(), ed25519.NewKeyFromSeed(seed[1:]).Public().(ed25519.PublicKey))
	if err != nil {
		return nil, err
	}
	public, err := ParsePublicKey(text)
	return &Key{public, signer}, err
}
