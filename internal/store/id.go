package store

import (
	"crypto/rand"
	"encoding/base32"
	"encoding/binary"
	"sync/atomic"
	"time"
)

// Kind is the first letter of a record's id.
type Kind string

// The kinds of record. Calls sort first, which the schema's indexes rely on.
const (
	Call     Kind = "c"
	Document Kind = "d"
	Grant    Kind = "g"
	Token    Kind = "k"
	Thread   Kind = "t"
)

// Has reports whether the id is of this kind.
func (k Kind) Has(id string) bool { return id != "" && id[0] == k[0] }

var (
	// The alphabet is in byte order and leaves out letters that look like digits.
	idEncoding = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)
	lastTick   atomic.Int64
)

// NewID returns an id that sorts by time: 42 bits of milliseconds, 8 that keep
// this process's ids in order, and 30 random ones.
func NewID(kind Kind, now time.Time) string {
	tick := now.UnixMilli() << 8
	for {
		last := lastTick.Load()
		// Follow the last id through a burst, but not after the clock was set back.
		if tick <= last && last-tick < 1000<<8 {
			tick = last + 1
		}
		if lastTick.CompareAndSwap(last, tick) {
			break
		}
	}
	var raw [10]byte
	_, _ = rand.Read(raw[6:]) // never fails
	binary.BigEndian.PutUint64(raw[:], uint64(tick)<<14|binary.BigEndian.Uint64(raw[:])&(1<<14-1))
	return string(kind) + idEncoding.EncodeToString(raw[:])
}

// FirstID returns the lowest id that a record made at t can have.
func FirstID(kind Kind, t time.Time) string {
	var raw [10]byte
	binary.BigEndian.PutUint64(raw[:], uint64(min(max(t.UnixMilli(), 0), 1<<42-1))<<22)
	return string(kind) + idEncoding.EncodeToString(raw[:])
}

// TimeOf returns when an id from NewID was made.
func TimeOf(id string) time.Time {
	raw, err := idEncoding.DecodeString(id[min(1, len(id)):])
	if err != nil || len(raw) < 8 {
		return time.Time{}
	}
	return time.UnixMilli(int64(binary.BigEndian.Uint64(raw) >> 22)).UTC()
}
