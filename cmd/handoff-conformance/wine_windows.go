//go:build wine

package main

import _ "github.com/localhandoff/handoff/internal/test/testenv" // the suite empties folders, which needs this under Wine
