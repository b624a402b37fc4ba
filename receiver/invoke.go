package receiver

import (
	"time"

	"github.com/localhandoff/handoff/internal/callback"
	"github.com/localhandoff/handoff/internal/deaths"
	"github.com/localhandoff/handoff/internal/wait"
)

// This file has the three places where the app's code runs for an operation. Each
// turns a panic into a plain value, and is marked in case the process dies in it.

// slowHandler is how long a handler may hold the store before it is logged.
const slowHandler = 250 * time.Millisecond

// bind decodes the loaded operation's payload. It returns the handler's call, or
// else what is wrong with the payload.
func (d *decision) bind() (call invocation, problem string) {
	defer d.deaths.Enter(d.deathKey).Leave()
	panicked := d.tx.Call(func() {
		var err error
		if call, err = d.handlers[d.op.Kind].bind(d.op.Payload); err != nil {
			problem = err.Error()
		}
	})
	if panicked != nil {
		return nil, panicked.Error()
	}
	return call, problem
}

// invoke runs a handler inside the transaction, and undoes its writes unless it succeeds.
func (d *decision) invoke(call invocation) (v verdict) {
	defer d.deaths.Enter(d.deathKey).Leave()
	d.handling.Store(d.op)
	defer d.handling.Store(nil)
	began := d.tx.Elapsed()

	tx := newTx(d.life, d.tx)
	tx.call, tx.undo = d.callOf(d.op), d.undo[:0]
	d.handlerTx = tx
	if panicked := d.tx.Call(func() { v = call(tx) }); panicked != nil {
		v = verdictOfPanic(panicked)
	}
	d.endHandler(v.ending == succeeded)

	if took := d.tx.Elapsed() - began; took >= slowHandler {
		d.logFor(d.op).Warn("a slow handler held up the store", "took", took)
	}
	return v
}

// isolate runs fn, which may call the app's code for the loaded operation. If that
// code calls runtime.Goexit, its writes are undone and v is the verdict on it.
func (d *decision) isolate(fn func()) (v verdict, exited bool) {
	exit := d.tx.Isolate(fn)
	if exit == nil {
		return v, false
	}
	d.endHandler(false)
	return verdictOfPanic(exit), true
}

// endHandler ends the Tx of the handler that was running, if one was.
func (d *decision) endHandler(keepWrites bool) {
	if tx := d.handlerTx; tx != nil {
		tx.end(keepWrites, &d.afterCommit)
		d.handlerTx, d.undo = nil, tx.undo
	}
}

// invokeExternal runs an external handler, outside any transaction.
func (s *stream) invokeExternal(a *apartCall) (v verdict) {
	mark := s.deaths.Enter(a.deathKey)
	defer mark.Leave()
	long := time.AfterFunc(deaths.LongCall, func() {
		mark.Long()
		s.logFor(a.op).Warn("a slow external handler is still running, and its sender's later operations wait", "after", deaths.LongCall)
	})
	defer long.Stop()
	if panicked := callback.Run(func() { v = inExternalHandler(a) }); panicked != nil {
		return verdictOfPanic(panicked)
	}
	return v
}

// inExternalHandler has a name so that [Receiver.Close] can find it on the stack.
func inExternalHandler(a *apartCall) verdict { return a.invoke(&Tx{call: a.call}) }

// reportStuck logs a handler that holds the store and may never return.
func (r *Receiver) reportStuck() {
	if op := r.handling.Load(); op != nil && wait.Sleep(r.life, slowHandler) && r.handling.Load() == op {
		r.log.Warn("a handler is still holding the store; is it waiting for a transaction or a result?", "kind", op.Kind, "id", op.ID)
	}
}
