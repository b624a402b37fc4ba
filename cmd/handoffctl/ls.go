package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/wire"
)

func (a *app) lsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "ls [NAME]",
		Short: "List the receivers on this device, and what waits for them",
		Long: `List the receivers on this device, running or not, and what waits in their drop
folders. With NAME, list that receiver's drop files too.

The state is running, stopped, or never-run: work was sent to a name that no
receiver has had here, because it is misspelt or its app has yet to start.`,
		Args:              takes("[NAME]"),
		ValidArgsFunction: a.completeName,
		RunE:              a.does(a.ls),
	}
}

type receiverRow struct {
	Name    string    `json:"name"`
	State   string    `json:"state"`
	PID     int       `json:"pid,omitempty"`
	Waiting int       `json:"waiting"`
	Bad     int       `json:"bad"`
	Drops   []dropRow `json:"drops"`
	Error   string    `json:"error,omitempty"`
}

func (r receiverRow) cells() []any {
	var senders []string
	for _, drop := range r.Drops {
		senders = append(senders, drop.From)
	}
	slices.Sort(senders)
	return []any{r.Name, r.State, orBlank(r.PID), r.Waiting, r.Bad, joinSome(", ", slices.Compact(senders)...)}
}

type dropRow struct {
	File       string `json:"file"`
	From       string `json:"from,omitempty"`
	Operations int    `json:"operations"`
	Bytes      int64  `json:"bytes"`
	Error      string `json:"error,omitempty"`
}

func (d dropRow) cells() []any { return []any{d.From, d.Operations, d.Bytes, d.File} }

// receivers leaves out a name that has never run and for which nothing waits.
// Its empty folder stays, since a sender may be about to write there.
func receivers(root string) ([]string, error) {
	names, err := endpoint.Names(root)
	return slices.DeleteFunc(names, func(name string) bool {
		place, err := endpoint.New(root, name)
		if err != nil || !place.NeverRan() {
			return false
		}
		drops, err := place.Drops()
		return len(drops) == 0 && err == nil
	}), err
}

func (a *app) ls(args []string) error {
	names, err := receivers(a.root)
	if err != nil {
		return err
	}
	if len(args) > 0 {
		if !slices.Contains(names, args[0]) {
			return exit(exitRefused, fmt.Errorf("no receiver %s has run, or has work waiting, in %s", args[0], a.root))
		}
		names = args
	}
	if len(names) == 0 && !a.json {
		a.say("no receiver has run, or has work waiting, in %s", a.root)
	}
	rows := make([]receiverRow, len(names))
	for i, name := range names {
		rows[i] = receiverRow{Name: name, State: "unknown", Drops: []dropRow{}}
		if err := rows[i].inspect(a.root); err != nil {
			rows[i].Error = err.Error()
			a.complain(err)
		}
	}
	printRows(a, "NAME STATE PID WAITING BAD FROM", rows)
	if len(args) > 0 && !a.json && len(rows[0].Drops) > 0 {
		a.println("")
		printRows(a, "FROM OPERATIONS BYTES FILE", rows[0].Drops)
		_ = a.stdout.Flush() // stdout keeps the error
		for _, drop := range rows[0].Drops {
			if drop.Error != "" {
				a.say("%s", drop.Error)
			}
		}
	}
	return nil
}

func (r *receiverRow) inspect(root string) error {
	place, err := endpoint.New(root, r.Name)
	if err != nil {
		return err
	}
	// The files come first, since a connection makes the receiver read them.
	drops, listErr := place.Drops()
	for _, f := range drops {
		r.addDrop(place, f)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	conn, err := place.Dial(ctx)
	if err == nil {
		r.State, r.PID, err = "running", conn.PID, conn.Close()
	} else if errors.Is(err, handoff.ErrNotRunning) {
		r.State = "stopped"
		err = nil
		if place.NeverRan() {
			r.State = "never-run"
		}
	}
	return errors.Join(listErr, err)
}

func (r *receiverRow) addDrop(place *endpoint.Endpoint, f endpoint.DropFile) {
	drop := dropRow{Bytes: f.Size}
	drop.File, _ = place.DropPath(f) // OpenDrop fails in the same way
	file, err := place.OpenDrop(f)
	if errors.Is(err, fs.ErrNotExist) {
		return // the receiver has just finished it
	}
	if err == nil {
		defer file.Close()
		err = readDrop(file, func(h *wire.Hello) { drop.From = h.From }, func(*wire.Op) { drop.Operations++ })
	}
	if err == nil && f.Bad {
		err = errors.New("the receiver has set it aside")
	}
	if err == nil {
		r.Waiting += drop.Operations
	} else {
		r.Bad++
		drop.Error = err.Error()
		if !strings.Contains(drop.Error, f.Name) {
			drop.Error = drop.File + ": " + drop.Error
		}
	}
	r.Drops = append(r.Drops, drop)
}
