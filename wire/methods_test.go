package wire_test

import (
	"math/big"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/localhandoff/handoff/wire"
)

type cents struct{ n int }

func TestDataThatWouldBeLostIsRefused(t *testing.T) {
	type line struct{ Price *cents }
	for name, value := range map[string]any{
		"alone":           cents{5},
		"in a field":      line{&cents{5}},
		"in a slice":      []line{{}, {&cents{5}}},
		"in an interface": map[string]any{"price": cents{5}},
	} {
		if _, err := wire.Marshal(value, wire.MaxPayload); err == nil || !strings.Contains(err.Error(), "cents would arrive empty") {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if _, err := wire.Marshal(cents{5}, wire.MaxPayload); err == nil {
		t.Error("a payload of the type itself was taken")
	}
	type kept struct {
		cents
		Skipped cents `json:"-"`
		Empty   cents
	}
	if _, err := wire.Marshal(kept{cents: cents{1}, Skipped: cents{2}}, wire.MaxPayload); err != nil {
		t.Errorf("nothing that was meant to be sent is lost here: %v", err)
	}
}

func TestTypesThatEncodeThemselvesArriveWhole(t *testing.T) {
	type all struct {
		Price *big.Rat
		Count *big.Int
		Host  netip.Addr
		At    time.Time
	}
	sent := all{big.NewRat(1999, 100), big.NewInt(7), netip.IPv6Loopback(), time.Unix(1, 2).UTC()}
	data, err := wire.Marshal(sent, wire.MaxPayload)
	var got all
	if err == nil {
		err = wire.UnmarshalStrict(data, &got)
	}
	if err != nil || got.Price.Cmp(sent.Price) != 0 || got.Count.Cmp(sent.Count) != 0 || got.Host != sent.Host || !got.At.Equal(sent.At) {
		t.Errorf("sent %v, got %v, %v", sent, got, err)
	}
}
