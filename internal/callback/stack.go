package callback

import (
	"reflect"
	"runtime"
)

// Within reports whether this goroutine is inside a call of the function fn.
// Close methods have no context, so this is how they avoid waiting for themselves.
func Within(fn any) bool {
	name := runtime.FuncForPC(reflect.ValueOf(fn).Pointer()).Name()
	pcs := make([]uintptr, 512)
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs)])
	for {
		frame, more := frames.Next()
		if frame.Function == name {
			return true
		}
		if !more {
			return false
		}
	}
}
