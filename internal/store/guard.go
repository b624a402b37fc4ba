package store

import "github.com/localhandoff/handoff/internal/callback"

// This file keeps the app's code in a transaction from ending more than its own call.

// Call runs the app's code inside a transaction, and returns nil unless it panics.
// In a write transaction it must be used within [Isolate].
func Call(tx Tx, fn func()) (panicked *callback.Panic) {
	defer func() {
		value := recover()
		if value == nil {
			return
		}
		if _, aborted := value.(Aborted); aborted {
			panic(value)
		}
		// A damaged file can make the app's code panic, so the file decides whose fault it is.
		tx.Verify()
		panicked = callback.NewPanic(value)
	}()
	fn()
	return nil
}

// Isolate runs fn, which uses [Call], so that a runtime.Goexit in the app's code
// ends only fn and not the transaction. It returns nil unless that happens. It
// costs a goroutine, so one Isolate should cover many calls.
func Isolate(fn func()) (exited *callback.Panic) {
	panicked := RunWithWriteLock(fn)
	if panicked == nil || panicked.Goexit {
		return panicked
	}
	if aborted, isAborted := panicked.Value.(Aborted); isAborted {
		panic(aborted)
	}
	panic(panicked) // it has the stack of the first panic
}

// CallIsolated is [Call] within [Isolate].
func CallIsolated(tx Tx, fn func()) (panicked *callback.Panic) {
	exited := Isolate(func() { panicked = Call(tx, fn) })
	if exited != nil {
		return exited
	}
	return panicked
}

// RunWithWriteLock is [callback.Run] for code that a store's next commit waits for.
func RunWithWriteLock(fn func()) *callback.Panic {
	return callback.Run(func() { withWriteLock(fn) })
}

// withWriteLock has a name so that it can be found on the stack.
func withWriteLock(fn func()) { fn() }

// CalledUnderWriteLock reports whether some store's next commit waits for this goroutine.
// It is for Close methods, which have no context to tell them.
func CalledUnderWriteLock() bool { return callback.Within(withWriteLock) }
