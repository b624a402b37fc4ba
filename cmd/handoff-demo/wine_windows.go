//go:build wine

package main

// The tour removes its folder, which under Wine needs this package's help.
import _ "github.com/localhandoff/handoff/internal/test/testenv"
