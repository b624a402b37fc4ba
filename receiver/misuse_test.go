package receiver_test

import (
	"context"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/rig"
	"github.com/localhandoff/handoff/internal/testenv"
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
			w.Must(r.Update(w.Ctx, func(tx *receiver.Tx) error { return tx.Bucket("b").Put([]byte("k"), make([]byte, 3000)) }))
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
