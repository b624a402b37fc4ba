//go:build !linux && !darwin && !freebsd && !windows

package endpoint

import (
	"context"
	"errors"
	"fmt"
	"runtime"
)

// Without a way to ask who the peer is, there is no safe way to talk to it.
var errUnsupported = fmt.Errorf("Handoff is not supported on %s: %w", runtime.GOOS, errors.ErrUnsupported)

func defaultRoot() (string, error)                { return "", errUnsupported }
func bind(*Endpoint) (binding, error)             { return nil, errUnsupported }
func dial(context.Context, string) (*Conn, error) { return nil, errUnsupported }
func validAddress(string) bool                    { return false }
func isRefused(error) bool                        { return false }
func isBusy(error) bool                           { return false }
