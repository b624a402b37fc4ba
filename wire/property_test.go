package wire_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/fxamacker/cbor/v2"

	"github.com/localhandoff/handoff/wire"
)

var (
	firstSeed = flag.Uint64("payload.seed", 1, "the first seed of the payload property test")
	seedCount = flag.Uint64("payload.seeds", 10_000, "how many seeds it tries, each with one type and value")
)

func TestEveryValueArrivesEqualOrIsRefused(t *testing.T) {
	var accepted, refused uint64
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		g := generator{Rand: rand.New(rand.NewPCG(seed, 0))}
		sent := g.value(g.typ(4), 2)
		data, refusal := wire.MarshalValue(sent, wire.MaxPayload)
		if refusal == nil {
			accepted++
		} else {
			refused++
		}
		if err := judge(sent, data, refusal); err != nil {
			t.Fatalf("-payload.seed=%d -payload.seeds=1: %v\ntype %v\nvalue %+v", seed, err, sent.Type(), sent)
		}
	}
	t.Logf("%d accepted, %d refused", accepted, refused)
	if *seedCount >= 1000 && (accepted < *seedCount*2/3 || refused < *seedCount/20) {
		t.Error("want at least two thirds accepted, and a twentieth refused")
	}
}

// judge checks what Marshal made of a value.
func judge(sent reflect.Value, data []byte, refusal error) error {
	if released, right := releasedBytes(sent); right && !bytes.Equal(data, released) {
		return fmt.Errorf("%x arrives equal, but Marshal gave %x, %w", released, data, refusal)
	}
	if refusal != nil {
		return nil
	}
	// A payload is decoded strictly, and a result leniently.
	for _, unmarshal := range []func([]byte, any) error{wire.UnmarshalStrict, wire.Unmarshal} {
		got := reflect.New(sent.Type())
		if err := unmarshal(data, got.Interface()); err != nil {
			return fmt.Errorf("%x cannot be decoded: %w", data, err)
		}
		if !same(sent, got.Elem()) {
			return fmt.Errorf("%x arrived as %+v", data, got.Elem())
		}
	}
	return nil
}

// releasedBytes returns the CBOR library's own encoding, and whether that arrives equal.
func releasedBytes(sent reflect.Value) (data []byte, right bool) {
	defer func() { _ = recover() }() // it panics at a nil embedded pointer
	data, err := releasedEncoder.Marshal(sent.Interface())
	if err != nil || repeatsAKey(data) {
		return nil, false
	}
	got := reflect.New(sent.Type())
	return data, releasedDecoder.Unmarshal(data, got.Interface()) == nil && same(sent, got.Elem())
}

// repeatsAKey finds maps that are not valid CBOR, and whose order is left to chance.
func repeatsAKey(data []byte) bool {
	var parts []cbor.RawMessage
	var entries map[rawKey]cbor.RawMessage
	if releasedDecoder.Unmarshal(data, &parts) != nil {
		err := releasedDecoder.Unmarshal(data, &entries)
		if _, repeats := errors.AsType[*cbor.DupMapKeyError](err); repeats {
			return true
		}
		parts = slices.Collect(maps.Values(entries))
	}
	return slices.ContainsFunc(parts, func(part cbor.RawMessage) bool { return repeatsAKey(part) })
}

type rawKey string

func (k *rawKey) UnmarshalCBOR(data []byte) error {
	*k = rawKey(data)
	return nil
}
