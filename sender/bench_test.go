package sender_test

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime/pprof"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/sender"
)

var (
	putBytes = handoff.NewKind[[]byte, uint64]("bench.bytes")
	putMaps  = handoff.NewKind[[]map[string]int, uint64]("bench.maps")
)

// BenchmarkRoundTrip enqueues a payload and waits for the result, from a
// receiver in another process.
func BenchmarkRoundTrip(b *testing.B) {
	for _, load := range []struct{ callers, bytes int }{{1, 256}, {64, 256}, {1024, 256}, {8, 64 << 10}} {
		b.Run(fmt.Sprintf("callers=%d,bytes=%d", load.callers, load.bytes), func(b *testing.B) {
			roundTrips(b, load.callers, putBytes, make([]byte, load.bytes))
		})
	}
	b.Run("callers=1024,maps=8", func(b *testing.B) {
		roundTrips(b, 1024, putMaps, slices.Repeat([]map[string]int{{"x": 1, "y": 2, "width": 300, "height": 400}}, 8))
	})
}

func roundTrips[P any](b *testing.B, callers int, kind handoff.Kind[P, uint64], payload P) {
	dir := b.TempDir()
	startBenchReceiver(b, dir)
	s, err := sender.Open(b.Context(), sender.Config{Name: "bench.sender", To: "bench.receiver", Dir: dir})
	if err != nil {
		b.Fatal(err)
	}
	defer s.Close()
	var issued, sum atomic.Int64
	var all sync.WaitGroup
	took := make([]time.Duration, b.N)
	b.ReportAllocs()
	b.ResetTimer()
	for range callers {
		all.Go(func() {
			for i := issued.Add(1); i <= int64(b.N); i = issued.Add(1) {
				began := time.Now()
				op, err := sender.Enqueue(context.Background(), s, kind, payload)
				if err != nil {
					b.Error(err)
					return
				}
				n, err := op.Wait(context.Background())
				if err != nil {
					b.Error(err)
				}
				sum.Add(int64(n))
				took[i-1] = time.Since(began)
			}
		})
	}
	all.Wait()
	b.StopTimer()
	if n := int64(b.N); sum.Load() != n*(n+1)/2 {
		b.Fatalf("the results are not 1 to %d", n)
	}
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "ops/s")
	slices.Sort(took)
	b.ReportMetric(took[b.N/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(took[b.N*99/100].Seconds()*1000, "p99-ms")
}

func startBenchReceiver(b *testing.B, dir string) {
	child := exec.Command(os.Args[0], "-test.run=^$", "-test.bench=^BenchmarkReceiverProcess$")
	child.Env, child.Stderr = append(os.Environ(), "BENCH_RECEIVER_DIR="+dir), os.Stderr
	stdin, _ := child.StdinPipe()
	stdout, _ := child.StdoutPipe()
	if err := child.Start(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() {
		stdin.Close()
		_ = child.Wait()
	})
	for lines := bufio.NewScanner(stdout); lines.Text() != "ready"; {
		if !lines.Scan() {
			b.Fatal("the receiver did not start")
		}
	}
}

// BenchmarkReceiverProcess is the other process. BENCH_RECEIVER_PROFILE names a file for its CPU profile.
func BenchmarkReceiverProcess(b *testing.B) {
	dir := os.Getenv("BENCH_RECEIVER_DIR")
	if dir == "" {
		b.Skip("runs only as a child of BenchmarkRoundTrip")
	}
	if profile, err := os.Create(os.Getenv("BENCH_RECEIVER_PROFILE")); err == nil {
		_ = pprof.StartCPUProfile(profile)
	}
	r, err := receiver.Open(b.Context(), receiver.Config{Name: "bench.receiver", Dir: dir})
	if err != nil {
		b.Fatal(err)
	}
	put := func(tx *receiver.Tx, value []byte) (uint64, error) {
		effects := tx.Bucket("effects")
		n := effects.NextSequence()
		return n, effects.Put(binary.BigEndian.AppendUint64(nil, n), value)
	}
	receiver.Handle(r, putBytes, put)
	receiver.Handle(r, putMaps, func(tx *receiver.Tx, maps []map[string]int) (uint64, error) {
		return put(tx, []byte{byte(len(maps))})
	})
	go func() { _ = r.Serve(b.Context()) }()
	fmt.Println("\nready")
	_, _ = io.Copy(io.Discard, os.Stdin)
	pprof.StopCPUProfile()
	r.Close()
	os.Exit(0)
}
