package store

import (
	"context"
	"database/sql"
	"math"
	"path/filepath"
)

// AuditKeyName names the file, beside a SQLite database, that holds its audit key by default.
const AuditKeyName = "sayso-audit.key"

// AuditKey returns the path of that file, or "" for PostgreSQL.
func (s *Store) AuditKey() string {
	if s.folder == "" {
		return ""
	}
	return filepath.Join(s.folder, AuditKeyName)
}

// A Seal is the signed state of the log at the end of one block of events.
// Package audit gives the fields their meaning.
type Seal struct {
	Block, Size int64
	Checkpoint  string
	Edge, Tags  []byte
}

// LastSeal returns the newest seal, or the zero Seal.
func (s *Store) LastSeal(ctx context.Context) (Seal, error) { return s.SealUpTo(ctx, math.MaxInt64) }

// SealUpTo returns the newest seal whose block is at most the one given, or the zero Seal.
func (s *Store) SealUpTo(ctx context.Context, block int64) (seal Seal, err error) {
	err = s.row(ctx, `SELECT block, size, checkpoint, edge, tags FROM sayso_seals WHERE block <= ? ORDER BY block DESC LIMIT 1`,
		[]any{block}, &seal.Block, &seal.Size, &seal.Checkpoint, &seal.Edge, &seal.Tags)
	return seal, err
}

// PutSeals stores seals in one commit. A seal replaces only a shorter one of its
// block, so sealers that race need no other agreement.
func (s *Store) PutSeals(ctx context.Context, seals []Seal) error {
	bounded, cancel := s.dialect.bound()
	defer cancel()
	return unavailable(ctx, s.inTx(bounded, func(tx *sql.Tx) error {
		for _, seal := range seals {
			_, err := tx.ExecContext(bounded, s.dialect.rebind(`INSERT INTO sayso_seals VALUES (?, ?, ?, ?, ?) ON CONFLICT (block) DO UPDATE
				SET size = excluded.size, checkpoint = excluded.checkpoint, edge = excluded.edge, tags = excluded.tags
				WHERE sayso_seals.size < excluded.size`), seal.Block, seal.Size, seal.Checkpoint, seal.Edge, seal.Tags)
			if err != nil {
				return err
			}
		}
		return nil
	}))
}

// Bodies calls fn, in order, for the events with after < seq <= until. body is
// good only until fn returns.
func (s *Store) Bodies(ctx context.Context, after, until int64, fn func(seq int64, body []byte) error) error {
	var seq int64
	var body sql.RawBytes
	return s.each(ctx, `SELECT seq, body FROM sayso_events WHERE seq > ? AND seq <= ? ORDER BY seq`, []any{after, until},
		func(rows *sql.Rows) error {
			if err := rows.Scan(&seq, &body); err != nil {
				return err
			}
			return fn(seq, body)
		})
}
