package bolt

import "slices"

// An undoLog stands in for the savepoints that bbolt lacks, so that a handler that
// fails does not take the others in its transaction with it.
type undoLog struct {
	open    bool
	steps   []undo
	changes int // the transaction's, at the savepoint
}

// An undo reverses one write: to a key of one of the app's buckets, to its sequence, or another.
type undo struct {
	table    *table
	key, old []byte // a nil key stands for the sequence, and a nil old for no value
	sequence uint64
	other    func()
}

func (l *undoLog) add(step undo) {
	if l.open {
		l.steps = append(l.steps, step)
	}
}

func (u *undo) apply() {
	switch {
	case u.other != nil:
		u.other()
	case u.key == nil:
		must(u.table.bucket.SetSequence(u.sequence))
	case u.old == nil:
		must(u.table.delete(u.key))
	default:
		must(u.table.put(u.key, u.old))
	}
}

func (t inboxTx) Savepoint() {
	t.undo = undoLog{open: true, steps: t.undo.steps[:0], changes: t.changes}
}

func (t inboxTx) ReleaseSavepoint() { t.undo.open = false }

func (t inboxTx) RollBack() {
	t.undo.open = false
	for _, step := range slices.Backward(t.undo.steps) {
		step.apply()
	}
	t.changes = t.undo.changes
}
