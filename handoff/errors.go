package handoff

import (
	"errors"
	"fmt"
	"time"
)

// What became of an operation, besides a result or a [Rejection].
// Test for these and the errors below with [errors.Is].
var (
	// ErrPending means that there is no final answer yet. Nothing is lost.
	ErrPending = errors.New("no final answer yet")
	// ErrMismatch means that the ID already names a different operation.
	ErrMismatch = errors.New("the ID already names a different operation")
	// ErrForgotten means that the operation may have had its effect, and will
	// not run from now on.
	ErrForgotten = errors.New("the outcome is not known")
	// ErrBadResult means that the operation was accepted, and its result does not
	// fit the sender's type for it.
	ErrBadResult = errors.New("accepted, but its result cannot be decoded")
	// ErrNotFound means that the outbox holds no operation with the ID.
	ErrNotFound = errors.New("no such operation")
)

// Why a call could not do its work.
var (
	// ErrInUse means that another process, or another Open, holds the name or the store.
	ErrInUse = errors.New("in use")
	// ErrNotRunning means that the receiver is not listening.
	ErrNotRunning = errors.New("not running")
	// ErrPermission means that a folder, a file or the peer is not this user's.
	ErrPermission = errors.New("permission denied")
	// ErrOutboxFull means that the outbox is at its limit of pending work.
	ErrOutboxFull = errors.New("the outbox is full")
	// ErrDiskFull means that nothing was written. Work resumes once there is room.
	ErrDiskFull = errors.New("the disk is full")
	// ErrDamaged means that a store is empty, cut short or corrupt.
	ErrDamaged = errors.New("damaged")
	// ErrStopped means that a store met an I/O error or damage, or that its file
	// was deleted or replaced. It does nothing more until it is opened again.
	ErrStopped = errors.New("stopped until it is opened again")
	// ErrClosed means that Close was called.
	ErrClosed = errors.New("closed")
	// ErrNested means that the call was made inside a handler or a transaction
	// for which it would have to wait.
	ErrNested = errors.New("called inside a handler or transaction")
)

// The codes of the rejections that the library makes.
const (
	CodeFailed             = "failed"              // the handler kept failing, or killing the process
	CodeStale              = "stale"               // from a restored or copied outbox; enqueue it under a new ID
	CodeCancelled          = "cancelled"           // the request to cancel came in time
	CodeDeadlinePassed     = "deadline-passed"     // it arrived after its deadline
	CodeUnsupported        = "unsupported"         // it needs a feature that the receiver or handler lacks
	CodeUnknownKind        = "unknown-kind"        // the receiver has no handler for it
	CodeBadPayload         = "bad-payload"         // the payload does not fit the handler's type
	CodePreconditionFailed = "precondition-failed" // the resource has another version
	CodeDamaged            = "damaged"             // its entry in the outbox could not be read
)

// A Rejection is the final answer that an operation had no effect and never
// will. Find it with [errors.As].
type Rejection struct {
	Code    string // the handler's own, or one of the Code constants
	Message string // for people
	Version uint64 // with CodePreconditionFailed, the resource's current version

	// ID is the operation that was refused. It is empty in what [Reject] returns.
	// A handler that passes on another operation's Rejection has merely failed,
	// since that says nothing of the handler's own effect.
	ID ID
}

// Reject returns the error by which a handler refuses an operation for good.
// The handler's writes are undone, and the refusal is stored and replayed.
// An empty code becomes "rejected". The code is cut to 255 bytes and the message to 4 KiB.
func Reject(code, message string) error {
	return &Rejection{Code: code, Message: message}
}

func (r *Rejection) Error() string {
	if r.Message == "" {
		return "rejected: " + r.Code
	}
	return "rejected: " + r.Code + ": " + r.Message
}

// A RetryError is the answer "not now". It matches [ErrPending].
type RetryError struct {
	After time.Duration // how long the sender should wait
	Cause error         // may be nil

	// ID is the operation that was put off. It is empty in what [Retry] returns,
	// as with [Rejection.ID].
	ID ID
}

// Retry returns the error by which a handler puts an operation off. Its writes
// are undone, nothing is stored, and the sender's later operations wait behind it.
func Retry(after time.Duration, cause error) error {
	return &RetryError{After: after, Cause: cause}
}

func (r *RetryError) Error() string {
	if r.Cause == nil {
		return "not now"
	}
	return "not now: " + r.Cause.Error()
}

// Unwrap returns the cause.
func (r *RetryError) Unwrap() error { return r.Cause }

// Is reports whether target is [ErrPending].
func (r *RetryError) Is(target error) bool { return target == ErrPending }

// An UncertainError is the one error after which a write may have happened all the
// same. Either the store stopped during the commit, and must be opened again, or the
// context ended while the commit was stuck.
//
// After Enqueue, enqueue the same content under the same ID, which is safe either way.
type UncertainError struct {
	ID  ID // the first operation of the call, whose fate the others share; empty from Update and Cancel
	Err error
}

func (e *UncertainError) Error() string {
	if e.ID == "" {
		return fmt.Sprintf("the writes may or may not be committed: %v", e.Err)
	}
	return fmt.Sprintf("operation %q may or may not be enqueued: %v", e.ID, e.Err)
}

// Unwrap returns the cause, which matches [ErrStopped] or the context's error.
func (e *UncertainError) Unwrap() error { return e.Err }
