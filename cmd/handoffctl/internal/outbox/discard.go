package outbox

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/files"
	"github.com/localhandoff/handoff/internal/store/bolt"
	"github.com/localhandoff/handoff/sender"
	"github.com/localhandoff/handoff/wire"
)

// Discarded is what [Box.Discard] has thrown away.
type Discarded struct {
	Drops  int
	Outbox bool
	Unread error // why the outbox could not be shown
}

// Discard deletes the outbox, and all drop files from its app to its receiver.
// It gives show a last look at the outbox, cut off from the receiver.
func (b Box) Discard(ctx context.Context, show func(*sender.Sender) error) (gone Discarded, err error) {
	path := endpoint.OutboxPath(b.Root, b.From, b.To)
	if _, err = files.StatOwn(path); files.IsMissing(err) {
		gone.Drops, err = b.removeDrops()
		return gone, err
	} else if err != nil {
		return gone, err
	}
	held, err := bolt.Lock(ctx, path, b.Patience)
	if err != nil {
		return gone, advise(err)
	}
	defer held.Close()
	// In the other order, a crash would leave work that runs and that no outbox shows.
	if gone.Drops, err = b.removeDrops(); err != nil {
		return gone, err
	}
	// A sender delivers as soon as it opens, so it gets a root with no receiver in it.
	aside := Box{Root: path + ".discarded", From: b.From, To: b.To, Retention: b.Retention}
	defer func() { err = errors.Join(err, os.RemoveAll(aside.Root)) }()
	if _, err := endpoint.DataDir(aside.Root, b.From); err != nil {
		return gone, err
	}
	if err := files.Replace(path, endpoint.OutboxPath(aside.Root, b.From, b.To)); err != nil {
		return gone, err
	}
	gone.Outbox, gone.Unread = true, aside.Use(context.WithoutCancel(ctx), show)
	return gone, files.SyncDir(filepath.Dir(path))
}

func (b Box) removeDrops() (int, error) {
	place, err := endpoint.New(b.Root, b.To)
	if err != nil {
		return 0, err
	}
	drops, err := place.Drops()
	if err != nil {
		return 0, err
	}
	// A damaged file may not say whom it is from, but its name has its outbox.
	ours := map[[16]byte]bool{}
	for _, f := range drops {
		if !ours[f.Outbox] {
			hello, err := helloOf(place, f)
			if err != nil {
				return 0, err
			}
			ours[f.Outbox] = hello != nil && hello.From == b.From
		}
	}
	drops = slices.DeleteFunc(drops, func(f endpoint.DropFile) bool { return !ours[f.Outbox] })
	if err := place.RemoveDrops(drops...); err != nil {
		return 0, err
	}
	return len(drops), nil
}

// helloOf returns nil for a file that has gone, or that does not start with a hello.
func helloOf(place *endpoint.Endpoint, f endpoint.DropFile) (*wire.Hello, error) {
	path, err := place.DropPath(f)
	if err != nil {
		return nil, err
	}
	file, err := files.OpenOwn(path)
	if files.IsMissing(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	m, _ := wire.NewReader(file).Read(wire.MaxHello)
	hello, _ := m.(*wire.Hello)
	return hello, nil
}
