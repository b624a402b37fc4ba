package receiver

import (
	"errors"
	"os"
	"path/filepath"
	"sync"

	"github.com/localhandoff/handoff/internal/endpoint"
)

// maxDeaths is how often the process may die on a file, outside any handler
// and with no operation getting through, before the file is set aside.
const maxDeaths = 5

var errKeepsDying = errors.New("the process keeps dying while it reads this file")

// tries counts the deaths of the process on each drop file, as the size of a
// marker file that a clean end empties. The markers need no sync, since a power
// cut is not the file's fault; and without them, files are merely tried for ever.
type tries struct {
	dir         string
	descriptors slots
	suspect     sync.Mutex // one file with deaths is tried at a time, so that the guilty one is found
}

// open removes the markers of files that are gone. If the last death was in a
// handler, it is counted against that operation, and so not against any file.
func (t *tries) open(place *endpoint.Endpoint, descriptors slots, diedInHandler bool) {
	t.dir = filepath.Join(place.Dir(), "tries")
	t.descriptors = descriptors
	markers, _ := os.ReadDir(t.dir)
	for _, marker := range markers {
		f := endpoint.DropFile{Name: marker.Name()}
		if !place.HasDrop(f) {
			t.clear(f)
		} else if diedInHandler {
			t.set(f, max(t.count(f)-1, 0))
		}
	}
}

func (t *tries) count(f endpoint.DropFile) int {
	info, err := os.Stat(filepath.Join(t.dir, f.Name))
	if err != nil {
		return 0
	}
	return int(info.Size())
}

func (t *tries) set(f endpoint.DropFile, deaths int) {
	path := filepath.Join(t.dir, f.Name)
	if os.Truncate(path, int64(deaths)) == nil { // far cheaper than making the marker for each try
		return
	}
	_ = t.descriptors.use(func() error {
		_ = os.Mkdir(t.dir, 0o700)
		return os.WriteFile(path, make([]byte, deaths), 0o600)
	})
}

func (t *tries) clear(f endpoint.DropFile) { _ = os.Remove(filepath.Join(t.dir, f.Name)) }

// A try is a stretch of work on a file. It is counted as a death until it ends.
type try struct {
	tries  *tries
	file   endpoint.DropFile
	deaths int // before it; while there are any, it holds the lock for suspects
}

func (t *tries) begin(f endpoint.DropFile) (*try, error) {
	y := &try{tries: t, file: f, deaths: t.count(f)}
	if y.deaths >= maxDeaths {
		return nil, errKeepsDying
	}
	y.enter()
	return y, nil
}

func (y *try) enter() {
	if y.deaths > 0 {
		y.tries.suspect.Lock()
	}
	y.tries.set(y.file, y.deaths+1)
}

// outside lets other suspects go on during an external call, which may take any time.
// A death in there is counted against the operation.
func (y *try) outside(call func()) {
	if y.deaths == 0 {
		call()
		return
	}
	y.tries.set(y.file, y.deaths)
	y.tries.suspect.Unlock()
	call()
	y.enter()
}

// acquit forgets the file's deaths, once one of its operations has got through.
func (y *try) acquit() {
	if y.deaths > 0 {
		y.deaths = 0
		y.tries.set(y.file, 1)
		y.tries.suspect.Unlock()
	}
}

func (y *try) end() {
	y.tries.set(y.file, 0)
	if y.deaths > 0 {
		y.tries.suspect.Unlock()
	}
}
