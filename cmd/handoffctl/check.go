package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/store/bolt"
)

func (a *app) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check FILE",
		Short: "Look for damage in an inbox, an outbox or an app's database",
		Long: `Read all of an inbox, an outbox or an app's own database, and verify its pages
and the checksums of Handoff's rows. It changes nothing. The app must be closed.`,
		Args: takes("FILE"),
		RunE: a.does(func(args []string) error { return a.check(args[0]) }),
	}
}

type bucketRow struct {
	Bucket string `json:"bucket"`
	Rows   int    `json:"rows"`
}

func (b bucketRow) cells() []any { return []any{b.Bucket, b.Rows} }

func (a *app) check(path string) error {
	// Opening a named pipe would hang.
	if info, err := os.Stat(path); err != nil {
		return err
	} else if !info.Mode().IsRegular() {
		return exit(exitUsage, fmt.Errorf("%s is not a regular file", path))
	}
	counts, err := bolt.Check(context.Background(), path)
	report := struct {
		File    string      `json:"file"`
		Sound   bool        `json:"sound"`
		Error   string      `json:"error,omitempty"`
		Buckets []bucketRow `json:"buckets,omitempty"`
	}{File: path, Sound: err == nil}
	switch {
	case errors.Is(err, handoff.ErrDamaged):
		report.Error = err.Error()
		if a.json {
			a.printJSON(report)
		}
		return exit(exitRefused, err)
	case errors.Is(err, handoff.ErrInUse):
		return fmt.Errorf("%w; close that app first", err)
	case err != nil:
		return err
	}
	for _, c := range counts {
		report.Buckets = append(report.Buckets, bucketRow(c))
	}
	if a.json {
		a.printJSON(report)
		return nil
	}
	printRows(a, "BUCKET ROWS", report.Buckets)
	a.println(path + ": no damage found")
	return nil
}
