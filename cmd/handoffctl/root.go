package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/localhandoff/handoff/cmd/handoffctl/internal/peer"
	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/wire"
)

// self is the name under which the tool sends, unless --from gives another.
const self = "handoffctl"

func (a *app) rootCommand() *cobra.Command {
	root := group("handoffctl", "Hand off work to other apps on this device, and see where it is",
		a.sendCommand(), a.listenCommand(), a.lsCommand(), a.infoCommand(), a.lookupCommand(),
		a.outboxCommand(), a.decodeCommand(), a.checkCommand())
	root.Long = root.Short + `.

Exit status:
  0   accepted, or done
  1   the answer is no: refused, not found or damaged
  2   bad arguments or input; nothing was sent
  3   the command could not do its work
  74  the work was done, but its output could not be written
  75  no final answer yet; nothing is lost`
	root.Version = version()
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.PersistentFlags().StringVar(&a.root, "dir", "", "root `folder` in which apps find each other (default $HANDOFF_DIR, or the user's)")
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print one JSON object a line, for scripts")
	_ = root.MarkPersistentFlagDirname("dir")
	return root
}

func version() string {
	release := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok {
		release = cmp.Or(info.Main.Version, release)
	}
	return fmt.Sprintf("%s, protocol %d", release, wire.Version)
}

// group makes a command that only holds others. Left to itself, cobra would
// answer a missing or misspelt one with help and status 0.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name + " COMMAND", Short: short, SuggestionsMinimumDistance: 2, Args: cobra.ArbitraryArgs}
	cmd.AddCommand(commands...)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		var names []string
		for _, c := range commands {
			names = append(names, c.Name())
		}
		if len(args) == 0 {
			return fmt.Errorf("give a command: %s", strings.Join(names, ", "))
		}
		if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
			names = near
		}
		return fmt.Errorf("unknown command %q; try %s", args[0], strings.Join(names, ", "))
	}
	return cmd
}

// does makes a command's RunE. Any error before it, from cobra or from the
// command's Args, is one of usage.
func (a *app) does(work func(args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) (err error) {
		cmd.Flags().Visit(func(f *pflag.Flag) { err = errors.Join(err, checkFlag(f)) })
		if err != nil {
			return err
		}
		a.started = true
		if a.root, err = endpoint.Root(a.root); err != nil {
			return err
		}
		return work(args)
	}
}

func checkFlag(f *pflag.Flag) (err error) {
	switch value := f.Value.String(); {
	case value == "":
		// An unset shell variable must not quietly take away --id or --dir.
		err = errors.New("it is empty")
	case f.Value.Type() == "duration" && strings.HasPrefix(value, "-"):
		err = errors.New("it is negative")
	case f.Name == "from":
		err = wire.CheckName(value)
	case f.Name == "id" || f.Name == "resource":
		err = wire.CheckText(f.Name, value)
	}
	if err != nil {
		return fmt.Errorf("--%s: %w", f.Name, err)
	}
	return nil
}

func fromFlag(flags *pflag.FlagSet, from *string) {
	flags.StringVar(from, "from", self, "`name` of the sending app")
}

// takes checks a command's arguments against the words in its usage line, such
// as "NAME", "[JSON]" and "ID...".
func takes(words ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) < len(words) && !strings.HasPrefix(words[len(args)], "[") {
			return fmt.Errorf("%s is missing", strings.Trim(words[len(args)], "."))
		}
		for i, arg := range args {
			word := words[min(i, len(words)-1)]
			if i >= len(words) && !strings.Contains(word, "...") {
				return fmt.Errorf("unexpected argument %q", arg)
			}
			if err := checkArgument(strings.Trim(word, "[.]"), arg); err != nil {
				return err
			}
		}
		return nil
	}
}

func checkArgument(word, arg string) error {
	switch word {
	case "NAME":
		return wire.CheckName(arg)
	case "KIND", "ID":
		return wire.CheckText(word, arg)
	}
	return nil
}

// completeName offers the receivers' names as the first argument.
func (a *app) completeName(_ *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if root, err := endpoint.Root(a.root); err == nil && len(args) == 0 {
		names, _ = receivers(root)
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// completeKind also offers a running receiver's kinds as the second.
func (a *app) completeKind(cmd *cobra.Command, args []string, prefix string) (kinds []string, _ cobra.ShellCompDirective) {
	root, err := endpoint.Root(a.root)
	if err != nil || len(args) != 1 {
		return a.completeName(cmd, args, prefix)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = peer.Ask(ctx, root, self, args[0], func(c *peer.Conn) error {
		for _, kind := range c.Kinds {
			// A shell's completion expands the words that it is given.
			if wire.CheckName(strings.ToLower(kind)) == nil {
				kinds = append(kinds, kind)
			}
		}
		return nil
	})
	return kinds, cobra.ShellCompDirectiveNoFileComp
}
