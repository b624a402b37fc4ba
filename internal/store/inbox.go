package store

import "github.com/localhandoff/handoff/internal/rules"

// An InboxTx is a transaction on a receiver's store.
type InboxTx interface {
	Tx

	// Record returns the zero Record if there is none.
	Record(rules.Key) rules.Record
	// PutRecord does not keep the ID, Replayed or Wait of the record's result.
	PutRecord(rules.Key, *rules.Record)
	DeleteRecord(rules.Key)
	// ScanRecords calls fn with up to limit records, without their results' bodies. It
	// starts at a cursor that it has returned, or nil, and returns nil at the end. A cursor
	// outlasts deletes and restarts. fn may read, and must not write.
	ScanRecords(cursor []byte, limit int, fn func(rules.Key, *rules.Record)) (next []byte)

	// Marks returns the zero Marks for an outbox that is not known.
	Marks(from string, outbox rules.OutboxID) rules.Marks
	PutMarks(from string, outbox rules.OutboxID, marks rules.Marks)
	// ScanMarks calls fn for each outbox that is known.
	ScanMarks(fn func(rules.OutboxID, rules.Marks))

	// Version returns 0 for a resource that has none.
	Version(resource string) uint64
	PutVersion(resource string, version uint64)

	// Savepoint comes before the app's code, and ReleaseSavepoint or RollBack after it.
	// RollBack undoes the writes to versions and buckets. No others may come in between.
	Savepoint()
	ReleaseSavepoint()
	RollBack()

	// Bucket returns one of the app's buckets, or nil if there is none of that name.
	Bucket(name string) Bucket
	// CreateBucket fails with errors.ErrUnsupported in a database that has no buckets.
	CreateBucket(name string) (Bucket, error)
}

// ReservedPrefix starts the names of the library's buckets, which are not for the app.
const ReservedPrefix = "handoff:"

// A Bucket is a sorted map of the app's. It copies what it is given, and what it
// returns lasts until the transaction ends.
type Bucket interface {
	// Get returns nil if there is no value. An empty value is not nil.
	Get(key []byte) []byte
	Put(key, value []byte) error
	Delete(key []byte) error
	// Seek returns the first key at or after key, or nil.
	Seek(key []byte) (found, value []byte)

	Sequence() uint64
	SetSequence(uint64) error
}
