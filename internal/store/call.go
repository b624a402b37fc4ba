package store

import (
	"fmt"
	"runtime/debug"
)

// Call runs the app's code inside a transaction. A panic in it becomes a
// *[PanicError], unless it is about the store.
func Call(fn func() error) error {
	return shield(fn, func(p any) { Damage("%v", p) })
}

// CallRaw is [Call] for code that is given [Tx.Bolt], and whose transaction is
// rolled back if it fails. Misuse of bbolt panics just as damage does, so the
// file decides which it was.
func (tx *Tx) CallRaw(fn func() error) error {
	return shield(fn, func(any) {
		tx.store.report(tx.store.withTree(tx, func() bool { return false }, func(t *tree) { t.verify(tx.Bolt) }))
	})
}

func shield(fn func() error, suspect func(p any)) (err error) {
	defer func() {
		if p := recover(); p != nil {
			if isDamage(p) {
				suspect(p)
			}
			err = NewPanicError(p)
		}
	}()
	return fn()
}

// A PanicError is a panic in the app's code.
type PanicError struct {
	Value any
	Stack string
}

// NewPanicError records p with the stack. Call it where p was recovered.
func NewPanicError(p any) *PanicError { return &PanicError{p, string(debug.Stack())} }

func (e *PanicError) Error() string { return fmt.Sprint("panic: ", e.Value) }
