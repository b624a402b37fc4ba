package main

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/wire"
)

func (a *app) decodeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "decode FILE",
		Short: "Print the operations in a drop file",
		Long: `Print the operations in a drop file; "handoffctl ls NAME" lists the files. Of a
damaged file it prints what can be read, says what is wrong, and exits with 1.`,
		Args: takes("FILE"),
		RunE: a.does(func(args []string) error { return a.decode(args[0]) }),
	}
}

type helloRow struct {
	Type     string   `json:"type"`
	From     string   `json:"from"`
	To       string   `json:"to"`
	Versions []uint64 `json:"versions"`
	Outbox   string   `json:"outbox,omitempty"`
	Settled  uint64   `json:"settled,omitempty"`
}

type opRow struct {
	Type string `json:"type"`
	ID   string `json:"id"`
	Kind string `json:"kind"`
	payload
	Stamp     uint64   `json:"stamp,omitempty"`
	After     uint64   `json:"after,omitempty"`
	Resource  string   `json:"resource,omitempty"`
	IfVersion *uint64  `json:"if_version,omitempty"`
	Deadline  *uint64  `json:"deadline,omitempty"`
	Cancel    bool     `json:"cancel,omitempty"`
	Requires  []string `json:"requires,omitempty"`
}

func (op opRow) cells() []any {
	var options []string
	if op.Resource != "" {
		options = append(options, "resource="+op.Resource)
	}
	if op.IfVersion != nil {
		options = append(options, fmt.Sprint("if-version=", *op.IfVersion))
	}
	if op.Deadline != nil {
		options = append(options, "deadline="+time.UnixMilli(int64(*op.Deadline)).UTC().Format(time.RFC3339))
	}
	if op.Cancel {
		options = append(options, "cancel")
	}
	if op.Requires != nil {
		options = append(options, "requires="+strings.Join(op.Requires, ","))
	}
	return []any{op.ID, op.Kind, strings.Join(options, " "), op.text()}
}

func (a *app) decode(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, endpoint.MaxDropSize+1))
	if err != nil {
		return err
	}
	if len(data) > endpoint.MaxDropSize {
		return exit(exitRefused, fmt.Errorf("%s is not a drop file: it is over %d MiB", path, endpoint.MaxDropSize>>20))
	}
	var ops []opRow
	err = readDrop(bytes.NewReader(data), a.printHello, func(op *wire.Op) {
		ops = append(ops, opRow{op.Type(), op.ID, op.Kind, payloadOf(op.Payload), op.Stamp, op.After, op.Resource, op.IfVersion, op.Deadline, op.Cancel, op.Requires})
	})
	printRows(a, "ID KIND OPTIONS PAYLOAD", ops)
	// A copy under another name has lost its checksum.
	if f, named := endpoint.ParseDropName(filepath.Base(path)); named && err == nil {
		if sound, _ := f.Matches(bytes.NewReader(data)); !sound {
			err = errors.New("it fails the checksum in its name")
		}
	}
	if err != nil {
		return exit(exitRefused, fmt.Errorf("%s is damaged, or is not a drop file: %w", path, err))
	}
	return nil
}

func (a *app) printHello(h *wire.Hello) {
	if a.json {
		a.printJSON(helloRow{h.Type(), h.From, h.To, h.Versions, hex.EncodeToString(h.Outbox), h.Settled})
	} else {
		a.println(fmt.Sprintf("from %s to %s", h.From, h.To))
	}
}

// readDrop passes on the frames of a drop file, up to the first that is wrong.
func readDrop(r io.Reader, onHello func(*wire.Hello), onOp func(*wire.Op)) error {
	in := wire.NewReader(r)
	for frame, limit := 1, wire.MaxHello; ; frame, limit = frame+1, wire.MaxFrame {
		m, err := in.Read(limit)
		hello, isHello := m.(*wire.Hello)
		op, isOp := m.(*wire.Op)
		switch {
		case errors.Is(err, io.EOF) && frame > 1:
			return nil
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return fmt.Errorf("frame %d is cut short", frame)
		case err != nil:
			return fmt.Errorf("frame %d: %w", frame, err)
		case isHello && frame == 1:
			onHello(hello)
		case isOp && frame > 1:
			onOp(op)
		default:
			return fmt.Errorf("frame %d: %s is out of place", frame, m.Type())
		}
	}
}
