package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/localhandoff/handoff/cmd/handoffctl/internal/peer"
	"github.com/localhandoff/handoff/wire"
)

func (a *app) infoCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "info NAME",
		Short:             "Show a running receiver's kinds, retention and protocol version",
		Args:              takes("NAME"),
		ValidArgsFunction: a.completeName,
		RunE: a.does(func(args []string) error {
			return peer.Ask(context.Background(), a.root, self, args[0], a.info)
		}),
	}
}

func (a *app) info(c *peer.Conn) error {
	if a.json {
		a.printJSON(struct {
			Name      string   `json:"name"`
			PID       int      `json:"pid,omitempty"`
			Version   uint64   `json:"version"`
			Retention uint64   `json:"retention_seconds"`
			Kinds     []string `json:"kinds"`
		}{c.Name, c.PID, c.Version, c.Retention, append([]string{}, c.Kinds...)})
		return nil
	}
	a.printTable([][]any{
		{"name", c.Name}, {"pid", orBlank(c.PID)}, {"version", c.Version},
		{"retention", period(c.Retention)}, {"kinds", strings.Join(c.Kinds, ", ")},
	})
	return nil
}

func period(seconds uint64) string {
	const day = 24 * 60 * 60
	days := count(int(min(seconds/day, 1<<30)), "day")
	if seconds%day == 0 {
		return days
	}
	return fmt.Sprint(days, " ", time.Duration(seconds%day)*time.Second)
}

func (a *app) lookupCommand() *cobra.Command {
	var from string
	cmd := &cobra.Command{
		Use:   "lookup NAME ID",
		Short: "Ask a running receiver what became of an operation",
		Long: `Ask the running receiver NAME what became of an operation. Nothing is run.

An ID belongs to the app that sent it, so give --from for another app's.`,
		Args:              takes("NAME", "ID"),
		ValidArgsFunction: a.completeName,
		RunE:              a.does(func(args []string) error { return a.lookup(from, args[0], args[1]) }),
	}
	fromFlag(cmd.Flags(), &from)
	return cmd
}

func (a *app) lookup(from, to, id string) error {
	var result *wire.Result
	err := peer.Ask(context.Background(), a.root, from, to, func(c *peer.Conn) (err error) {
		result, err = c.Lookup(id)
		return err
	})
	if err != nil {
		return err
	}
	ans := answerOfResult(result)
	if ans.Status == wire.Unknown {
		ans.Message = fmt.Sprintf("%s has no record of this ID from %s; the operation may still be waiting in its outbox or a drop file, or have been put off", to, from)
	}
	if a.json {
		a.printJSON(ans)
	} else {
		lines := [][]any{{"status", ans.Status}}
		for _, line := range [][]any{{"result", ans.result()}, {"code", ans.Code}, {"message", ans.Message}} {
			if line[1] != "" {
				lines = append(lines, line)
			}
		}
		if ans.Version != nil {
			lines = append(lines, []any{"version", *ans.Version})
		}
		a.printTable(lines)
	}
	var total tally
	total.add(ans.Status)
	return exit(total.status(), nil)
}
