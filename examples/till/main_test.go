package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/localhandoff/handoff/examples/internal/exampletest"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func TestTill(t *testing.T) {
	exampletest.NewRoot(t)
	tillFile, stockFile := filepath.Join(t.TempDir(), "till.db"), filepath.Join(t.TempDir(), "stock.db")
	till, stock := exampletest.Start(t, "till", tillFile), exampletest.Start(t, "stock", stockFile)
	for _, line := range []string{"tea 2", "jam 7", "caviar 1", "tea"} {
		till.Type(line)
	}
	till.Expect("0 waiting, 1 refused")

	stock.Kill()
	for _, line := range []string{"tea 1", "tea 1", "tea 1"} {
		till.Type(line)
	}
	till.Expect("3 waiting, 1 refused")
	till.Exit(0)
	till = exampletest.Start(t, "till", tillFile)
	till.Expect("3 waiting, 1 refused")

	// The stock app is reinstalled. Only the till still knows of the first sales.
	testenv.Must(t, os.Remove(stockFile))
	stock = exampletest.Start(t, "stock", stockFile)
	stock.Expect("jam: 7 sold")
	stock.Expect("tea: 5 sold")
	till.Type("tea 10")
	stock.Expect("tea: 15 sold")

	till.Type("dismiss")
	till.Expect("caviar is not in the catalogue")
	till.Expect("0 waiting, 0 refused")
}
