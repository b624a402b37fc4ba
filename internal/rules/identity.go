package rules

import (
	"crypto/sha256"
	"encoding/binary"
	"time"

	"github.com/localhandoff/handoff/wire"
)

// This file has what tells outboxes, operations and versions apart.

// An OutboxID is an outbox's random identity (S5).
type OutboxID = [16]byte

// A Fingerprint tells two operations with one ID apart.
type Fingerprint = [sha256.Size]byte

// FingerprintOf hashes an operation's content: its kind, resource, precondition
// and payload. Stores keep the result, so the definition is part of their format.
func FingerprintOf(op *wire.Op) (sum Fingerprint) {
	var version uint64
	if op.IfVersion != nil {
		version = *op.IfVersion + 1
	}
	head := make([]byte, 0, 128)
	head = append(head, byte(len(op.Kind)))
	head = append(head, op.Kind...)
	head = append(head, byte(len(op.Resource)))
	head = append(head, op.Resource...)
	head = binary.BigEndian.AppendUint64(head, version)

	hash := sha256.New()
	hash.Write(head)
	hash.Write(op.Payload)
	hash.Sum(sum[:0])
	return sum
}

// maxClock is the most microseconds that a working clock can show. A higher time
// would use up the integers of the protocol.
const maxClock = 1 << 52

// NextStamp returns the time in microseconds, or previous + 1 if that is more (S7).
func NextStamp(previous uint64, now time.Time) uint64 {
	micros := now.UnixMicro()
	if micros <= 0 || micros > maxClock {
		return previous + 1
	}
	return max(uint64(micros), previous+1)
}

// NextVersion returns a version that a resource has never had (R7). It follows the
// time, so that a wiped or restored store does not hand out a version that a sender
// still holds for other content.
func NextVersion(current uint64, now time.Time) uint64 { return NextStamp(current, now) }
