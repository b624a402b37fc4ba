package receiver_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/receiver"
)

func TestMisuseOfBoltIsTheHandlersFailureAndNoDamage(t *testing.T) {
	for name, misuse := range map[string]func(*bbolt.Bucket){
		"writing to a mapped value":    func(b *bbolt.Bucket) { b.Get([]byte("k"))[0]++ },
		"a cursor that is at no entry": func(b *bbolt.Bucket) { _ = b.Cursor().Delete() },
	} {
		t.Run(name, func(t *testing.T) {
			w := rig.New(t)
			r, kind := w.Receiver(), handoff.NewKind[string, struct{}]("misuse")
			// A value that fits inside a page may be read as a copy, which can be written to.
			w.Must(r.Update(w.Ctx, func(tx *receiver.Tx) error { return tx.Bucket("b").Put([]byte("k"), make([]byte, 70_000)) }))
			receiver.HandleBolt(r, kind, func(_ context.Context, tx *bbolt.Tx, _ receiver.Call, _ string) (struct{}, error) {
				misuse(tx.Bucket([]byte("b")))
				return struct{}{}, nil
			})
			apply := func() error { return rig.ErrOf(receiver.Apply(w.Ctx, r, kind, "a", "")) }
			testenv.WantError(t, apply(), handoff.ErrPending, "panic")
			testenv.WantError(t, apply(), handoff.ErrPending, "panic")
			w.WantRejection(apply(), handoff.CodeFailed)
		})
	}
}

func TestAHandlerThatNeverReturnsIsLogged(t *testing.T) {
	t.Parallel()
	w := rig.New(t)
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	w.Must(err)
	t.Cleanup(func() { _ = log.Close() })
	r := w.Receiver(func(c *receiver.Config) { c.Logger = slog.New(slog.NewTextHandler(log, nil)) })
	kind, gate := handoff.NewKind[string, struct{}]("stuck"), w.Gate()
	receiver.Handle(r, kind, func(*receiver.Tx, string) (struct{}, error) {
		gate.Pass()
		return struct{}{}, nil
	})
	w.Serve(r)
	done := rig.Go(func() error { return rig.ErrOf(receiver.Apply(w.Ctx, r, kind, "the-id", "")) })
	w.Eventually("a warning that names the operation", func() bool {
		text, _ := os.ReadFile(log.Name())
		return strings.Contains(string(text), "still holding the store") && strings.Contains(string(text), "the-id")
	})
	gate.Open()
	w.Must(rig.Receive(w, done))
}
