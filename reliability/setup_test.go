package reliability

import (
	"flag"
	"math/rand/v2"
	"testing"
)

var (
	long = flag.Bool("long", false, "run the long form")
	seed = flag.Uint64("seed", 0, "the seed of the random tests (default: 1, or a new one with -long)")
)

// size picks between the short form and the long one.
func size(short, full int) int {
	if *long {
		return full
	}
	return short
}

func seeded(t *testing.T) *rand.Rand {
	n := *seed
	if n == 0 && *long {
		n = rand.Uint64()
	}
	n = max(n, 1)
	t.Logf("-seed %d", n)
	return rand.New(rand.NewPCG(n, 0))
}
