package wire_test

import (
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/wire"
)

func benchmarkPayload[T any](b *testing.B, name string, v T) {
	data, err := wire.Marshal(v, wire.MaxPayload)
	testenv.Must(b, err)
	b.Run(name+"/marshal", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			if _, err := wire.Marshal(v, wire.MaxPayload); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run(name+"/unmarshal", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			if err := wire.UnmarshalStrict(data, new(T)); err != nil {
				b.Fatal(err)
			}
		}
	})
}

func BenchmarkPayload(b *testing.B) {
	type change struct {
		Part  string  `cbor:"part"`
		N     int     `cbor:"n"`
		Price float64 `cbor:"price"`
		Note  string  `cbor:"note,omitempty"`
	}
	type record struct {
		ID   uuid.UUID
		At   time.Time
		Tags map[string]string
	}
	type samples struct{ Samples []int16 }
	type recording struct {
		Sum     [32]byte
		Samples []int16
	}
	benchmarkPayload(b, "struct", change{Part: "bolt", N: 12, Price: 0.35})
	benchmarkPayload(b, "bytes", make([]byte, 256))
	benchmarkPayload(b, "record", record{uuid.UUID{1}, time.Unix(1e9, 5).UTC(), map[string]string{"a": "b", "c": "d"}})
	benchmarkPayload(b, "any", map[string]any{"a": map[string]any{"b": 1}, "c": []any{"d", 1.5}})
	benchmarkPayload(b, "samples", samples{make([]int16, 100_000)})
	benchmarkPayload(b, "samples+array", recording{Samples: make([]int16, 100_000)})
}
