package worker

import (
	"encoding/binary"
	"math/rand/v2"
	"time"
)

// A payload is an 8-byte tag that no other has, a byte that asks for a
// rejection, and random filling.
const (
	MinSize   = 9
	UsualSize = 256
)

// Payloads returns n payloads, to be tagged before each use.
func Payloads(n, size int) [][]byte {
	payloads, random := make([][]byte, n), rand.NewChaCha8([32]byte{})
	for i := range payloads {
		payloads[i] = make([]byte, size)
		Must(random.Read(payloads[i][MinSize:]))
	}
	return payloads
}

// Tag marks a payload.
func Tag(payload []byte, tag uint64, reject bool) {
	binary.BigEndian.PutUint64(payload, tag)
	payload[8] = 0
	if reject {
		payload[8] = 1
	}
}

// Unwanted reports whether the receiver is to reject the payload.
func Unwanted(payload []byte) bool { return payload[8] == 1 }

// Effect is what the receiver stores of a payload. The limit keeps the cost of
// large values in the app's own bucket out of the figures.
func Effect(payload []byte) []byte { return payload[:min(len(payload), UsualSize)] }

// Key gives a number as a key that sorts.
func Key(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

// Number reads a key, or a payload's tag.
func Number(b []byte) uint64 { return binary.BigEndian.Uint64(b) }

// A Tally sums up which payload got which sequence number, in any order. The
// callers' tally of their results must equal the tally of the receiver's store.
type Tally struct{ Count, Sum uint64 }

// Add counts one effect.
func (t *Tally) Add(sequence, tag uint64) {
	h := sequence*0x9e3779b97f4a7c15 ^ tag*0xbf58476d1ce4e5b9
	t.Count++
	t.Sum += (h ^ h>>29) * 0x94d049bb133111eb
}

// IDSize is the length of a peer's ID.
const IDSize = 16

// NewID returns an ID that rises with time.
func NewID() []byte {
	id := binary.BigEndian.AppendUint64(make([]byte, 0, IDSize), uint64(time.Now().UnixNano()))
	return binary.BigEndian.AppendUint64(id, rand.Uint64())
}
