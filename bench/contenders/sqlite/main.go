// Command sqlite does the job with HTTP over a Unix socket, an idempotency key,
// and SQLite with group commit on both sides.
package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"errors"
	"io"
	"net"
	"net/http"
	"path/filepath"

	_ "github.com/mattn/go-sqlite3"

	"github.com/localhandoff/handoff/bench/internal/peer"
	"github.com/localhandoff/handoff/bench/internal/worker"
)

const keyHeader = "Idempotency-Key"

func main() {
	commands := worker.Sending(send)
	commands[worker.Receive], commands[worker.Count] = receive, count
	worker.Serve(commands)
}

// open allows one connection, so that no writer sleeps in SQLite's busy handler.
func open(dir, name, schema string) *sql.DB {
	db := worker.Must(sql.Open("sqlite3", filepath.Join(dir, name)+"?_journal_mode=WAL&_synchronous=FULL&_txlock=immediate&_mutex=no"))
	db.SetMaxOpenConns(1)
	worker.Must(db.Exec(schema))
	return db
}

func openInbox(dir string) *sql.DB {
	return open(dir, "inbox.sqlite", `
		create table if not exists effects (sequence integer primary key, payload blob);
		create table if not exists seen (id blob primary key, hash blob, result integer) without rowid`)
}

func socket(dir string) string { return filepath.Join(dir, "http.sock") }

func send(setup worker.Setup) worker.Sender {
	db := open(setup.Dir, "outbox.sqlite", `create table queue (id blob primary key, payload blob) without rowid`)
	insert, remove := worker.Must(db.Prepare(`insert into queue values (?, ?)`)), worker.Must(db.Prepare(`delete from queue where id = ?`))
	var answered peer.Later[[]byte]
	commit := func(ops []*peer.Op) {
		tx := worker.Must(db.Begin())
		insert, remove := tx.Stmt(insert), tx.Stmt(remove)
		for _, id := range answered.Take() {
			worker.Must(remove.Exec(id))
		}
		for _, op := range ops {
			worker.Must(insert.Exec(op.ID, op.Payload))
		}
		worker.Check(tx.Commit())
	}
	enqueue := peer.Group(commit)
	transport := &http.Transport{
		DialContext:         func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socket(setup.Dir)) },
		MaxIdleConnsPerHost: 1 << 16,
		DisableCompression:  true,
	}
	return worker.Sender{
		Call: func(id, payload []byte) uint64 {
			op := peer.NewOp(id, payload)
			enqueue(op)
			request := worker.Must(http.NewRequest(http.MethodPost, "http://receiver/", bytes.NewReader(payload)))
			request.Header.Set(keyHeader, hex.EncodeToString(op.ID))
			response := worker.Must(transport.RoundTrip(request))
			defer response.Body.Close()
			result := worker.Number(worker.Must(io.ReadAll(response.Body)))
			answered.Add(op.ID)
			return result
		},
		Pending: func() (n int) {
			commit(nil)
			worker.Check(db.QueryRow(`select count(*) from queue`).Scan(&n))
			return n
		},
	}
}

func receive(r worker.Request) worker.Reply {
	apply := peer.Group(applier(openInbox(r.Dir)))
	listener := worker.Must(net.Listen("unix", socket(r.Dir)))
	go func() {
		worker.Check(http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			op := peer.NewOp(worker.Must(hex.DecodeString(request.Header.Get(keyHeader))), worker.Must(io.ReadAll(request.Body)))
			apply(op)
			worker.Must(w.Write(worker.Key(op.Result)))
		})))
	}()
	return worker.Reply{}
}

func applier(db *sql.DB) func([]*peer.Op) {
	find := worker.Must(db.Prepare(`select hash, result from seen where id = ?`))
	store := worker.Must(db.Prepare(`insert into effects (payload) values (?)`))
	remember := worker.Must(db.Prepare(`insert into seen values (?, ?, ?)`))
	return func(ops []*peer.Op) {
		tx := worker.Must(db.Begin())
		find, store, remember := tx.Stmt(find), tx.Stmt(store), tx.Stmt(remember)
		for _, op := range ops {
			var first []byte
			hash := sha256.Sum256(op.Payload)
			if err := find.QueryRow(op.ID).Scan(&first, &op.Result); errors.Is(err, sql.ErrNoRows) {
				sequence := worker.Must(worker.Must(store.Exec(op.Payload)).LastInsertId())
				worker.Must(remember.Exec(op.ID, hash[:], sequence))
				op.Result = uint64(sequence)
			} else {
				worker.Check(err)
				worker.Require(bytes.Equal(first, hash[:]), "an ID came again with another payload")
			}
		}
		worker.Check(tx.Commit())
	}
}

func count(r worker.Request) (reply worker.Reply) {
	rows := worker.Must(openInbox(r.Dir).Query(`select sequence, payload from effects`))
	for rows.Next() {
		var sequence uint64
		var payload sql.RawBytes
		worker.Check(rows.Scan(&sequence, &payload))
		reply.Tally.Add(sequence, worker.Number(payload))
	}
	worker.Check(rows.Err())
	return reply
}
