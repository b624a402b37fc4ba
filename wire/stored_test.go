package wire_test

import (
	"encoding/hex"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"testing"
	"time"
	stduuid "uuid"

	"github.com/fxamacker/cbor/v2"
	"github.com/google/uuid"

	"github.com/localhandoff/handoff/wire"
)

func pinned[T any](t *testing.T, v T, want string) {
	t.Helper()
	if got := hex.EncodeToString(encoded(t, v)); got != want {
		t.Errorf("%T is encoded as %s; want %s", v, got, want)
	}
	var got T
	data, err := hex.DecodeString(want)
	if err == nil {
		err = wire.UnmarshalStrict(data, &got)
	}
	if err != nil || !same(reflect.ValueOf(&v).Elem(), reflect.ValueOf(&got).Elem()) {
		t.Errorf("%s is decoded as %+v, %v", want, got, err)
	}
}

// These bytes come from the first release. Stores hold them and their fingerprints, so they never change.
func TestStoredBytesStayTheSame(t *testing.T) {
	type tagged struct {
		Part    string `cbor:"part" json:"other"`
		N       int    `json:"n"`
		First   bool   `cbor:"1,keyasint"`
		Last    uint8  `cbor:"-30,keyasint"`
		Skipped int    `cbor:"-"`
	}
	type optional struct {
		List  []int           `cbor:",omitempty"`
		Meta  Meta            `cbor:",omitempty"`
		Host  netip.Addr      `cbor:",omitempty"`
		Raw   cbor.RawMessage `cbor:",omitempty"`
		Kept  time.Time       `cbor:",omitempty"`
		At    time.Time       `cbor:",omitzero"`
		Empty []int           `cbor:",omitzero"`
		Point point           `cbor:",omitzero"`
		Zero  float64         `cbor:",omitempty"`
	}
	at := time.Date(2030, 1, 2, 3, 4, 5, 600, time.FixedZone("", 19800))
	pinned(t, tagged{"bolt", -300, true, 255, 9}, "a401f5381d18ff616e39012b647061727464626f6c74")
	pinned(t, optional{List: []int{}, At: time.Time{}.Local(), Empty: []int{}, Zero: math.Copysign(0, -1)}, "a3644b657074f665456d7074798065506f696e74820000")
	pinned(t, []float64{0, 1.5, 1e10, 0.1, math.NaN(), math.Inf(-1)}, "86f90000f93e00fa501502f9fb3fb999999999999af97e00f9fc00")
	pinned(t, []time.Time{{}, at}, "82f67821323033302d30312d30325430333a30343a30352e303030303030362b30353a3330")
	pinned(t, []*big.Int{nil, big.NewInt(-7), new(big.Int).Lsh(big.NewInt(1), 64)}, "83f626c249010000000000000000")
	pinned(t, [][]byte{nil, {}, {1}}, "83f6404101")
	pinned(t, map[int][2]byte{-1: {1, 2}, 100: {}, 2: {}}, "a302420000186442000020420102")
	pinned(t, map[string]any{"bb": []string{"x"}, "c": User{1}, "at": at, "n": nil}, "a46163a162494401616ef66261747821323033302d30312d30325430333a30343a30352e303030303030362b30353a3330626262816178")
	pinned(t, map[Level]uuid.UUID{3: {1}}, "a1624c335001000000000000000000000000000000")
	pinned(t, event{Time: at}, "4f010000000ee86efecd00000258014a")
	pinned(t, []withMeta{{N: 1}, {&Meta{"a"}, 2}}, "82a1614e01a2614e02646e6f74656161")
	pinned(t, shadowing{ID: 1}, "a162494401")
	pinned(t, row{User: &User{1}, N: 2}, "820102")
	pinned(t, struct{}{}, "a0")
}

func TestEitherUUIDTypeReadsTheOthersBytes(t *testing.T) {
	standard, google := stduuid.UUID{1}, uuid.UUID{1}
	pinned(t, standard, "7824"+hex.EncodeToString([]byte("01000000-0000-0000-0000-000000000000")))
	var got struct {
		Standard stduuid.UUID
		Google   uuid.UUID
	}
	err := wire.UnmarshalStrict(encoded(t, map[string]any{"Standard": google, "Google": standard}), &got)
	if err != nil || got.Standard != standard || got.Google != google {
		t.Errorf("got %v, %v", got, err)
	}
}
