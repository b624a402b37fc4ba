//go:build pages16k

package bolt

import "testing"

func TestTheBuildTagGivesLargePages(t *testing.T) {
	if size := openStore(t, ownFile(t)).db.bolt.Info().PageSize; size != 16<<10 {
		t.Fatalf("a new store has pages of %d bytes", size)
	}
}
