package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/fxamacker/cbor/v2"

	"github.com/localhandoff/handoff/wire"
)

// addBytes applies each --bytes FIELD=FILE to a payload, which is empty if no JSON was given.
func (a *app) addBytes(payload cbor.RawMessage, flags []string, stdinUsed bool) (cbor.RawMessage, error) {
	fields := map[string]cbor.RawMessage{}
	if len(payload) > 0 && (wire.Unmarshal(payload, &fields) != nil || fields == nil) {
		return nil, errors.New("with --bytes, the payload must be a JSON object or be left out")
	}
	room := wire.MaxPayload
	for _, flag := range flags {
		field, path, _ := strings.Cut(flag, "=")
		_, taken := fields[field]
		var err error
		switch {
		case field == "" || path == "":
			err = errors.New("write it as FIELD=FILE")
		case field == "." && (len(payload) > 0 || len(flags) > 1):
			err = errors.New("that is the whole payload, so give no other part")
		case taken:
			err = errors.New("the payload has that field already")
		case path == "-" && stdinUsed:
			err = errors.New("standard input can be read only once")
		default:
			fields[field], err = a.readBytes(path, room)
		}
		if err != nil {
			return nil, fmt.Errorf("--bytes %s: %w", flag, err)
		}
		if field == "." {
			return fields[field], nil
		}
		room, stdinUsed = room-len(fields[field]), stdinUsed || path == "-"
	}
	return wire.Marshal(fields, wire.MaxPayload)
}

// readBytes returns a file as a byte string.
func (a *app) readBytes(path string, room int) (cbor.RawMessage, error) {
	in, err := a.open(path)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	data, err := io.ReadAll(io.LimitReader(in, int64(room)+1))
	if err != nil {
		return nil, err
	}
	if len(data) > room {
		return nil, fmt.Errorf("a payload is at most %d MiB", wire.MaxPayload>>20)
	}
	return wire.Marshal(data, wire.MaxPayload)
}

// open takes - for standard input.
func (a *app) open(path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(a.stdin), nil
	}
	return os.Open(path)
}
