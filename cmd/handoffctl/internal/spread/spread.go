// Package spread shares a loop among goroutines.
package spread

import "sync"

// Over cuts the indexes below n into at most workers ranges, calls fn for all
// of them at once, and waits.
func Over(n, workers int, fn func(from, to int)) {
	var all sync.WaitGroup
	size := (n + workers - 1) / workers
	for from := 0; from < n; from += size {
		all.Go(func() { fn(from, min(from+size, n)) })
	}
	all.Wait()
}
