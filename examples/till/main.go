// Till is two apps: a till that sells whether or not the stock app is open, and
// the stock app. Each keeps its data in FILE.
//
//	till till FILE     reads lines such as "tea 2", or "dismiss"
//	till stock FILE
package main

import (
	"context"
	"encoding/binary"
	"log"
	"os"

	"github.com/localhandoff/handoff/handoff"
)

const stockName = "org.example.stock"

type sale struct {
	Item string `cbor:"item" json:"item"`
	N    uint32 `cbor:"n" json:"n"`
}

var (
	// addSale changes the stock app's state, and setSold replaces it.
	addSale = handoff.NewKind[sale, struct{}]("stock.add-sale")
	setSold = handoff.NewKind[map[string]uint64, struct{}]("stock.set-sold")
)

func main() {
	apps := map[string]func(context.Context, string) error{"till": runTill, "stock": runStock}
	if len(os.Args) != 3 || apps[os.Args[1]] == nil {
		log.Fatal("usage: till till|stock FILE")
	}
	if err := apps[os.Args[1]](context.Background(), os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func toBytes(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

func fromBytes(b []byte) uint64 {
	if b == nil {
		return 0
	}
	return binary.BigEndian.Uint64(b)
}
