package rules

import (
	"time"

	"github.com/localhandoff/handoff/wire"
)

// Facts are all that the receiver's rules may look at for one operation.
type Facts struct {
	// The operation, and who sent it.
	Op          *wire.Op
	Fingerprint Fingerprint
	From        string
	Outbox      OutboxID

	// What the store holds.
	Record  Record
	Marks   Marks
	Version uint64 // of the operation's resource

	// The handler for its kind, and whether that can take it.
	Handler    HandlerType
	Decoded    bool   // the payload has been tried against the handler's type
	BadPayload error  // why it did not fit
	Running    bool   // an external handler is running this key now
	NoMemory   bool   // other external handlers hold the memory that this payload needs
	Deaths     Deaths // of the process, in this operation's handler

	// The receiver.
	Name         string
	ShuttingDown bool
	FailureWaits []time.Duration
	SkipWaits    bool // a handler may be called again without waiting

	// The clocks.
	Now        time.Time // the app's, for deadlines and versions
	SystemTime time.Time // for the waits after failures, which must pass even if the app has stopped its clock
	Age        uint64    // the store's, in seconds
}

// A HandlerType says where a handler's effect is.
type HandlerType int

// The types of handler.
const (
	NoHandler     HandlerType = iota
	Transactional             // in the receiver's transaction
	External                  // anywhere else
)

// DeathLimit is the number of deaths after which an operation is ended (R17).
const DeathLimit = 5

// Deaths is what follows for an operation from the deaths of the process.
type Deaths struct {
	AtLimit    bool          // it has killed the process DeathLimit times
	StartDelay time.Duration // several handlers were running, so they must start one by one
}

func (f *Facts) origin() Origin { return Origin{f.Outbox, f.Op.Stamp} }

// stampUpTo reports whether the operation has a stamp, and that is at most the mark.
func (f *Facts) stampUpTo(mark uint64) bool { return f.Op.Stamp != 0 && f.Op.Stamp <= mark }
