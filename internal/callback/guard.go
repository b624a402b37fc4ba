// Package callback runs an app's code so that it can neither stop the library,
// hold it up nor deadlock with it.
package callback

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// A Panic says how a function ended without returning: by a panic, a memory
// fault or runtime.Goexit. Its Error method runs none of the app's code.
type Panic struct {
	Value  any  // what was given to panic
	Goexit bool // there was no panic, and so no Value
	Stack  string

	text string
}

// NewPanic describes a recovered value. Call it in the function that recovered it.
// A Panic that was passed on stays as it is, with the stack of its first goroutine.
func NewPanic(value any) *Panic {
	if passedOn, ok := value.(*Panic); ok && passedOn != nil {
		return passedOn
	}
	return &Panic{Value: value, Stack: string(debug.Stack()), text: "panic: " + describe(value)}
}

func (p *Panic) Error() string { return p.text }

// describe prints a value whose methods may panic in turn.
func describe(value any) (text string) {
	defer func() {
		if recover() != nil {
			text = fmt.Sprintf("a %T that cannot be printed", value)
		}
	}()
	return fmt.Sprint(value)
}

// Run calls fn and waits for it. It returns nil if fn returned. fn gets a
// goroutine of its own, because nothing can stop a runtime.Goexit.
func Run(fn func()) (panicked *Panic) {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		returned := false
		defer func() {
			if returned {
				return
			}
			panicked = goexit()
			// Describing the value runs its methods, which may call Goexit too.
			if value := recover(); value != nil {
				panicked = NewPanic(value)
			}
		}()
		debug.SetPanicOnFault(true)
		growStack()
		fn()
		returned = true
	}()
	<-ended
	return panicked
}

// growStack enlarges a new goroutine's stack at once, while there is nothing on it to copy.
// It would otherwise be doubled and copied several times in each transaction.
// docs/performance.md has what that gains.
//
//go:noinline
func growStack() {
	var frame [12 << 10]byte
	runtime.KeepAlive(&frame)
}

func goexit() *Panic {
	return &Panic{Goexit: true, Stack: string(debug.Stack()), text: "runtime.Goexit was called, as by t.Fatal"}
}
