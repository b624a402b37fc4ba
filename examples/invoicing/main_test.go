package main

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/localhandoff/handoff/examples/internal/exampletest"
	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/receiver"
)

func TestMain(m *testing.M) {
	exampletest.Main(m, func() {
		if os.Args[1] == "serve-and-hang" {
			log.Fatal(serve(context.Background(), os.Args[2], invoiceAndHang))
		}
		main()
	})
}

// invoiceAndHang stops between SQLite's commit and Handoff's.
func invoiceAndHang(ctx context.Context, db *sql.DB, key string, o order) (int64, error) {
	number, err := invoice(ctx, db, key, o)
	fmt.Println("committed", number, err)
	select {}
}

// SPEC.md section 9: the receiver dies in an external handler.
func TestKilledBetweenTheTwoCommits(t *testing.T) {
	exampletest.NewRoot(t)
	file := filepath.Join(t.TempDir(), "100% #1.sqlite")
	app := exampletest.Start(t, "serve-and-hang", file)
	shop := exampletest.Start(t, "bill", "17", "Acme", "1200")
	app.Expect("committed 1 <nil>")
	app.Kill()

	exampletest.Start(t, "serve", file)
	shop.Expect("invoice 1")
	shop.Exit(0)
	exampletest.Start(t, "bill", "17", "Acme", "1200").Expect("invoice 1")
	exampletest.Start(t, "bill", "18", "Acme", "0").Expect("bad-amount")
	exampletest.Start(t, "bill", "19", "Acme", "1200").Expect("invoice 2")

	_, err := os.Stat(file)
	testenv.Must(t, err)
	db, err := openInvoices(file)
	testenv.Must(t, err)
	defer db.Close()
	var count int
	testenv.Must(t, db.QueryRow(`SELECT count(*) FROM invoices`).Scan(&count))
	if count != 2 {
		t.Fatalf("%d invoices for two orders", count)
	}
}

// SPEC.md R9, with the real driver's error.
func TestABusyDatabaseIsNotCountedAsAFailure(t *testing.T) {
	ctx, file := t.Context(), filepath.Join(t.TempDir(), "invoices.sqlite")
	db, err := sql.Open("sqlite", file) // with no time-out, so that it is busy at once
	testenv.Must(t, err)
	defer db.Close()
	_, err = db.ExecContext(ctx, schema)
	testenv.Must(t, err)
	writer, err := db.BeginTx(ctx, nil)
	testenv.Must(t, err)
	_, err = writer.ExecContext(ctx, `DELETE FROM invoices`)
	testenv.Must(t, err)

	r, err := receiver.Open(ctx, receiver.Config{Name: invoicingName, Dir: t.TempDir(), FailureWaits: []time.Duration{}})
	testenv.Must(t, err)
	defer r.Close()
	receiver.HandleExternal(r, createInvoice, func(ctx context.Context, call receiver.Call, o order) (int64, error) {
		return invoice(ctx, db, call.Key, o)
	})
	_, err = receiver.Apply(ctx, r, createInvoice, "17", order{Cents: 1200})
	testenv.WantError(t, err, handoff.ErrPending, "database is locked")
	testenv.Must(t, writer.Rollback())
	if number, err := receiver.Apply(ctx, r, createInvoice, "17", order{Cents: 1200}); number != 1 || err != nil {
		t.Fatalf("got %d, %v", number, err)
	}
}
