package callback

import (
	"iter"
	"reflect"
	"runtime"
)

// Within reports whether this goroutine is inside a call of the function fn.
// Close methods have no context, so this is how they avoid waiting for themselves.
func Within(fn any) bool {
	name := runtime.FuncForPC(reflect.ValueOf(fn).Pointer()).Name()
	for caller := range Callers() {
		if caller == name {
			return true
		}
	}
	return false
}

// Callers yields the names of the functions on this goroutine's stack,
// innermost first.
func Callers() iter.Seq[string] {
	pcs := make([]uintptr, 512)
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs)])
	return func(yield func(string) bool) {
		for {
			if frame, more := frames.Next(); !yield(frame.Function) || !more {
				return
			}
		}
	}
}
