// Invoicing is two apps: one that keeps invoices in SQLite, and a shop that asks
// it to bill an order.
//
//	invoicing serve FILE
//	invoicing bill ORDER CUSTOMER CENTS
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strconv"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/sender"
)

const invoicingName = "org.example.invoicing"

type order struct {
	Customer string `cbor:"customer"`
	Cents    int64  `cbor:"cents"`
}

// The result is the invoice's number.
var createInvoice = handoff.NewKind[order, int64]("invoice.create")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "serve":
		err = serve(ctx, args[1], invoice)
	case len(args) == 4 && args[0] == "bill":
		err = bill(ctx, args[1], args[2], args[3])
	default:
		log.Fatal("usage: invoicing serve FILE | invoicing bill ORDER CUSTOMER CENTS")
	}
	if err != nil {
		log.Fatal(err)
	}
}

func bill(ctx context.Context, orderNumber, customer, amount string) (err error) {
	cents, err := strconv.ParseInt(amount, 10, 64)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	s, err := sender.Open(ctx, sender.Config{Name: "org.example.shop", To: invoicingName})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	// An ID made from the order makes the whole command safe to repeat.
	op, err := sender.Enqueue(ctx, s, createInvoice, order{customer, cents}, sender.WithID(handoff.ID("order/"+orderNumber)))
	if err != nil {
		return err
	}
	number, err := op.Wait(ctx)
	if err == nil {
		fmt.Println("invoice", number)
	}
	return err
}
