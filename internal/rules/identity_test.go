package rules_test

import (
	"encoding/hex"
	"fmt"
	"testing"
	"time"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/wire"
)

func TestR4TheFingerprintCoversTheContentAndNothingElse(t *testing.T) {
	seen := map[rules.Fingerprint]bool{}
	for _, op := range []wire.Op{
		{Kind: "ab"},
		{Kind: "a", Payload: []byte("b")},
		{Kind: "a", Payload: []byte("c")},
		{Kind: "a", Resource: "b"},
		{Kind: "a", Resource: "c"},
		{Kind: "a", Resource: "b", IfVersion: new(uint64(0))},
		{Kind: "a", Resource: "b", IfVersion: new(uint64(1))},
	} {
		sum := rules.FingerprintOf(&op)
		if seen[sum] {
			t.Errorf("%+v has the fingerprint of other content", op)
		}
		seen[sum] = true

		op.ID = "i"
		op.Stamp = 2
		op.After = 1
		op.Deadline = new(uint64(0))
		op.Cancel = true
		op.Requires = []string{"x"}
		equal(t, "the fingerprint with every other field set", rules.FingerprintOf(&op), sum)
	}
}

// The sum follows from the definition in docs/storage.md:
//
//	printf '\3add\4list\0\0\0\0\0\0\0\10dmilk' | sha256sum
func TestR4TheFingerprintIsThatOfTheStorageFormat(t *testing.T) {
	sum := rules.FingerprintOf(&wire.Op{Kind: "add", Resource: "list", IfVersion: new(uint64(7)), Payload: []byte("dmilk")})
	equal(t, "the fingerprint", hex.EncodeToString(sum[:]), "5e1311fa0e34e9c2f9b95a7f602ebe99e4f49d59fd622475981829c14c69b050")
}

func TestS7R7StampsAndVersionsRiseWhateverTheClockSays(t *testing.T) {
	for micros, want := range map[int64]uint64{-5: 101, 0: 101, 100: 101, 500: 500, 1 << 52: 1 << 52, 1<<52 + 1: 101} {
		now := time.UnixMicro(micros)
		equal(t, fmt.Sprint("the stamp at ", micros), rules.NextStamp(100, now), want)
		equal(t, fmt.Sprint("the version at ", micros), rules.NextVersion(100, now), want)
	}
}
