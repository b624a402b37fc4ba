package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/sender"
)

// BenchmarkSendLines sets the whole command, from the start of its process to
// its exit, against only the two calls in a Go app. They take turns, each with
// new stores and a receiver in another process.
func BenchmarkSendLines(b *testing.B) {
	const n = 100_000
	payloads := make([]stock, n)
	var text []byte
	for i := range payloads {
		payloads[i] = stock{fmt.Sprint("part-", i%1000), uint64(i)}
		text = fmt.Appendf(text, "{\"part\": %q, \"n\": %d}\n", payloads[i].Part, i)
	}
	file := filepath.Join(b.TempDir(), "lines.jsonl")
	testenv.Must(b, os.WriteFile(file, text, 0o600))

	library := func(root string) time.Duration {
		s, err := sender.Open(b.Context(), sender.Config{Name: self, To: "shop", Dir: root})
		testenv.Must(b, err)
		defer s.Close()
		start := time.Now()
		_, err = sender.EnqueueAll(b.Context(), s, addStock, payloads)
		testenv.Must(b, err)
		testenv.Must(b, s.Flush(b.Context()))
		if s.Status().Refused > 0 {
			b.Fatal("operations were refused")
		}
		return time.Since(start)
	}
	for name, flags := range map[string][]string{"plain": nil, "id+json": {"--id", "batch", "--json"}} {
		b.Run(name, func(b *testing.B) {
			tool := func(root string) time.Duration {
				start := time.Now()
				ctl(b, root, 0, append([]string{"send", "shop", "add", "--wait", "1m", "--lines", file}, flags...)...)
				return time.Since(start)
			}
			var spent [2]time.Duration
			for b.Loop() {
				for i, contender := range []func(string) time.Duration{library, tool} {
					root := b.TempDir()
					shop := command(root, "shop").serve(b)
					spent[i] += contender(root)
					testenv.Must(b, shop.Process.Kill())
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(spent[0].Seconds()/float64(b.N), "library-s")
			b.ReportMetric(spent[1].Seconds()/float64(b.N), "tool-s")
			b.ReportMetric(float64(spent[1])/float64(spent[0]), "ratio")
		})
	}
}
