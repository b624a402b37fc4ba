package sender

import (
	"errors"
	"fmt"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/wire"
)

// An Option adds to an operation that is being enqueued.
type Option struct {
	sets      setting
	id        handoff.ID
	ids       []handoff.ID
	resource  string
	ifVersion *uint64
	deadline  *uint64
}

type setting int

const (
	setsID setting = 1 << iota
	setsIDs
	setsResource
	setsDeadline
)

// WithID names the operation, in place of a new UUIDv7. Enqueueing the same ID
// and content again, even after a restart, returns the same operation. The same
// ID with another kind, payload, resource or version is [handoff.ErrMismatch].
// The first deadline stands, and so does a refusal.
//
// An ID is remembered for at least the retention period after its operation has finished.
func WithID(id handoff.ID) Option { return Option{sets: setsID, id: id} }

// WithIDs is [WithID] for [EnqueueAll], with one ID for each payload.
func WithIDs(ids []handoff.ID) Option { return Option{sets: setsIDs, ids: ids} }

// OnResource names what the operation changes. If it is accepted, the resource
// gets a new version, which [Entry.Version] gives.
func OnResource(name string) Option { return Option{sets: setsResource, resource: name} }

// IfVersion is like [OnResource], and has the operation rejected with
// [handoff.CodePreconditionFailed] unless the resource has that version. A
// resource that has never been changed has version 0.
func IfVersion(name string, version uint64) Option {
	return Option{sets: setsResource, resource: name, ifVersion: &version}
}

// WithDeadline has the operation rejected with [handoff.CodeDeadlinePassed] if
// its turn at the receiver comes after t. The zero time means no deadline.
func WithDeadline(t time.Time) Option {
	if t.IsZero() {
		return Option{sets: setsDeadline}
	}
	return Option{sets: setsDeadline, deadline: new(uint64(min(max(t.UnixMilli(), 0), wire.MaxInt)))}
}

// merge combines the options for n operations.
func merge(options []Option, n int) (all Option, err error) {
	for _, o := range options {
		switch o.sets {
		case setsID:
			all.id = o.id
		case setsIDs:
			all.ids = o.ids
		case setsResource:
			// The later one would silently take away a precondition.
			if all.sets&setsResource != 0 {
				return all, errors.New("give one OnResource or IfVersion, not several")
			}
			if err := wire.CheckText("resource", o.resource); err != nil {
				return all, err
			}
			all.resource = o.resource
			all.ifVersion = o.ifVersion
		case setsDeadline:
			all.deadline = o.deadline
		}
		all.sets |= o.sets
	}
	if all.sets&setsID != 0 && (n > 1 || all.sets&setsIDs != 0) {
		return all, errors.New("WithID names one operation; give only WithIDs for several")
	}
	if all.sets&setsIDs != 0 && len(all.ids) != n {
		return all, fmt.Errorf("there are %d IDs for %d payloads", len(all.ids), n)
	}
	return all, nil
}

func (o *Option) idOf(i int) handoff.ID {
	switch {
	case o.sets&setsID != 0:
		return o.id
	case o.sets&setsIDs != 0:
		return o.ids[i]
	}
	return handoff.NewID()
}
