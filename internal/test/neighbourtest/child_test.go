package neighbourtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/sender"
	"github.com/localhandoff/handoff/wire"
)

const (
	receiverName = "test.journal"
	senderName   = "test.writer"
	childMark    = "NEIGHBOURTEST_CHILD"
)

// write adds a word to the receiver's journal, and returns the whole journal.
var write = handoff.NewKind[string, string]("journal.write")

// roles are what the test binary can be when it is started as a child.
var roles = map[string]func(args []string) error{
	"receive": receive,
	"send":    send,
	"drop":    drop,
	"status":  status,

	// These ignore the library's checks, as another user's program could.
	"raw-send":   rawSend,
	"raw-listen": rawListen,
	"copy":       copyFile,
}

// TestMain runs a child's role once the parent writes a byte, so that many can
// start at the same moment. A child ends at the latest when its input does.
func TestMain(m *testing.M) {
	if os.Getenv(childMark) == "" {
		os.Exit(m.Run())
	}
	fmt.Println("waiting")
	if _, err := os.Stdin.Read(make([]byte, 1)); err != nil {
		os.Exit(1)
	}
	if err := roles[os.Args[1]](os.Args[2:]); err != nil {
		fmt.Println(describe(err))
		os.Exit(1)
	}
}

// describe shows every class that err matches, so a test sees that they are distinct.
func describe(err error) string {
	var classes []error
	for _, class := range []error{handoff.ErrInUse, handoff.ErrNotRunning, handoff.ErrPermission} {
		if errors.Is(err, class) {
			classes = append(classes, class)
		}
	}
	return fmt.Sprintf("error %v %v", classes, err)
}

func untilInputEnds() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, os.Stdin)
	}()
	return ctx
}

func receive([]string) error {
	ctx := untilInputEnds()
	r, err := receiver.Open(ctx, receiver.Config{Name: receiverName, Logger: slog.New(slog.NewTextHandler(os.Stdout, nil))})
	if err != nil {
		return err
	}
	receiver.Handle(r, write, func(tx *receiver.Tx, word string) (string, error) {
		bucket, key := tx.Bucket("journal"), []byte("words")
		journal := strings.TrimSpace(string(bucket.Get(key)) + " " + word)
		tx.AfterCommit(func() { fmt.Println("wrote", word) })
		return journal, bucket.Put(key, []byte(journal))
	})
	fmt.Println("ready")
	return errors.Join(r.Serve(ctx), r.Close())
}

// enqueue opens the sender, enqueues a word, calls then, and closes the sender.
func enqueue(word string, onStatus func(sender.Status), then func(context.Context, *sender.Op[string]) error) error {
	// The deadline is how long Open waits for the outbox.
	ctx, cancel := context.WithTimeout(untilInputEnds(), patience)
	defer cancel()
	s, err := sender.Open(ctx, sender.Config{Name: senderName, To: receiverName, OnStatus: onStatus})
	if err != nil {
		return err
	}
	op, err := sender.Enqueue(ctx, s, write, word)
	if err == nil {
		err = then(ctx, op)
	}
	return errors.Join(err, s.Close())
}

func send(args []string) error {
	return enqueue(args[0], nil, func(ctx context.Context, op *sender.Op[string]) error {
		journal, err := op.Wait(ctx)
		if err == nil {
			fmt.Println("journal", journal)
		}
		return err
	})
}

func drop(args []string) error {
	return enqueue(args[0], nil, func(context.Context, *sender.Op[string]) error { return nil })
}

// status enqueues a word, and prints why it cannot be delivered.
func status(args []string) error {
	report := func(s sender.Status) {
		if s.Err != nil {
			fmt.Println(describe(s.Err))
		}
	}
	return enqueue(args[0], report, func(ctx context.Context, _ *sender.Op[string]) error {
		fmt.Println("enqueued")
		<-ctx.Done()
		return nil
	})
}

// rawSend sends a word to a socket, and prints the types of the answers.
func rawSend(args []string) error {
	payload, err := wire.Marshal(args[1], 100)
	if err != nil {
		return err
	}
	conn, err := net.Dial("unix", args[0])
	if err != nil {
		return err
	}
	defer conn.Close()
	// The write fails if the receiver has already hung up.
	_ = wire.Write(conn, &wire.Hello{Versions: []uint64{wire.Version}, From: senderName, To: receiverName},
		&wire.Op{ID: args[1], Kind: "journal.write", Payload: payload})
	_ = conn.(*net.UnixConn).CloseWrite()
	answer, _ := io.ReadAll(conn)
	fmt.Printf("heard %q\n", answer)
	return nil
}

// rawListen takes the place of a socket, welcomes whoever connects, and prints
// all that each one sends.
func rawListen(args []string) error {
	os.Remove(args[0])
	l, err := net.Listen("unix", args[0])
	if err != nil {
		return err
	}
	if err := os.Chmod(args[0], 0o777); err != nil {
		return err
	}
	context.AfterFunc(untilInputEnds(), func() { l.Close() })
	fmt.Println("ready")
	for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
		_ = wire.Write(conn, &wire.Welcome{Version: wire.Version, Name: receiverName, Retention: 86400, Kinds: []string{"journal.write"}})
		_, _ = io.Copy(os.Stdout, conn)
		fmt.Println("ended")
		conn.Close()
	}
	return nil
}

// copyFile copies a file into a folder, under its name, for all to read.
func copyFile(args []string) error {
	data, err := os.ReadFile(args[0])
	if err != nil {
		return err
	}
	path := filepath.Join(args[1], filepath.Base(args[0]))
	return errors.Join(os.WriteFile(path, data, 0o644), os.Chmod(path, 0o644))
}
