// Package audit makes the event log tamper-evident.
//
// Event n is leaf n-1 of an RFC 6962 Merkle tree over the stored bodies. A
// checkpoint is the tree's size and root, signed with a key that the database
// never holds. Bodies carry the salted hash of their content, so that content
// can be pruned while the tree stays as it was.
package audit

import (
	"crypto/sha256"
	"math/bits"
	"slices"

	"golang.org/x/mod/sumdb/tlog"
)

// A tree holds only its right edge, which is all that extending it takes: the
// roots of its complete subtrees, the largest first.
type tree struct {
	size int64
	edge []tlog.Hash
}

func (t *tree) add(leaf tlog.Hash) {
	for n := t.size; n&1 == 1; n >>= 1 {
		last := len(t.edge) - 1
		leaf, t.edge = tlog.NodeHash(t.edge[last], leaf), t.edge[:last]
	}
	t.size, t.edge = t.size+1, append(t.edge, leaf)
}

func (t *tree) head() tlog.Tree {
	if t.size == 0 {
		return tlog.Tree{Hash: sha256.Sum256(nil)}
	}
	root := t.edge[len(t.edge)-1]
	for _, left := range slices.Backward(t.edge[:len(t.edge)-1]) {
		root = tlog.NodeHash(left, root)
	}
	return tlog.Tree{N: t.size, Hash: root}
}

func (t *tree) clone() tree { return tree{t.size, slices.Clone(t.edge)} }

func (t *tree) packEdge() (packed []byte) {
	for _, h := range t.edge {
		packed = append(packed, h[:]...)
	}
	return packed
}

// unpackTree reports false unless the edge is that of the head given.
func unpackTree(head tlog.Tree, packed []byte) (tree, bool) {
	t := tree{size: head.N}
	if len(packed) != bits.OnesCount64(uint64(head.N))*tlog.HashSize {
		return t, false
	}
	for h := range slices.Chunk(packed, tlog.HashSize) {
		t.edge = append(t.edge, tlog.Hash(h))
	}
	return t, t.head() == head
}

// A tag is the start of a leaf's hash. Tags prove nothing: once a signed root
// shows that something has changed, they say which event.
type tag [8]byte

func tagOf(leaf tlog.Hash) tag { return tag(leaf[:len(tag{})]) }
