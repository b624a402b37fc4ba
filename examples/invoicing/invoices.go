package main

import (
	"context"
	"database/sql"
	"fmt"
	"net/url"

	_ "modernc.org/sqlite"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/receiver"
)

const schema = `CREATE TABLE IF NOT EXISTS invoices (
	number      INTEGER PRIMARY KEY,
	handoff_key TEXT NOT NULL UNIQUE,
	customer    TEXT NOT NULL,
	cents       INTEGER NOT NULL
)`

func openInvoices(file string) (*sql.DB, error) {
	// SQLite's commit must be on disk before Handoff records the result.
	return sql.Open("sqlite", "file:"+url.PathEscape(file)+"?_pragma=synchronous(EXTRA)&_pragma=busy_timeout(5000)")
}

func serve(ctx context.Context, file string, create func(context.Context, *sql.DB, string, order) (int64, error)) error {
	db, err := openInvoices(file)
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.ExecContext(ctx, schema); err != nil {
		return fmt.Errorf("opening %s: %w", file, err)
	}
	r, err := receiver.Open(ctx, receiver.Config{Name: invoicingName})
	if err != nil {
		return err
	}
	defer r.Close()
	receiver.HandleExternal(r, createInvoice, func(ctx context.Context, call receiver.Call, o order) (int64, error) {
		if o.Cents <= 0 {
			return 0, handoff.Reject("bad-amount", "an invoice must be for more than nothing")
		}
		return create(ctx, db, call.Key, o)
	})
	return r.Serve(ctx)
}

// invoice may be called again with the same key, and then finds the invoice that it made.
func invoice(ctx context.Context, db *sql.DB, key string, o order) (number int64, err error) {
	_, err = db.ExecContext(ctx, `INSERT INTO invoices (handoff_key, customer, cents) VALUES (?, ?, ?)
		ON CONFLICT (handoff_key) DO NOTHING`, key, o.Customer, o.Cents)
	if err != nil {
		return 0, err
	}
	err = db.QueryRowContext(ctx, `SELECT number FROM invoices WHERE handoff_key = ?`, key).Scan(&number)
	return number, err
}
