package main

import "github.com/localhandoff/handoff/handoff"

// This file is all that the two apps share.

const (
	stockroomName = "demo.stockroom"
	fieldAppName  = "demo.fieldapp"
)

type change struct {
	Part string `cbor:"part"`
	N    uint64 `cbor:"n"`
}

type query struct {
	Part string `cbor:"part"`
}

type level struct {
	Count uint64 `cbor:"count"`
}

var (
	addStock   = handoff.NewKind[change, level]("stock.add")
	takeStock  = handoff.NewKind[change, level]("stock.take")
	setStock   = handoff.NewKind[change, level]("stock.set")
	countStock = handoff.NewKind[query, level]("stock.count")
)
