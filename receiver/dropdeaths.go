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

// fileDeaths counts the deaths of the process on each drop file (D9), as package deaths
// does those in handlers. A count is the size of a counter file. The counters need no sync,
// since a power cut is not the file's fault; and without them, files are merely tried for ever.
type fileDeaths struct {
	dir         string
	descriptors limiter
	oneAtATime  sync.Mutex // for the files that have deaths, so that the next death has one cause
}

// open removes the counters of files that are gone. If the last death was in a
// handler, it is counted against that operation, and so not against any file.
func (d *fileDeaths) open(folder *endpoint.Endpoint, descriptors limiter, diedInHandler bool) {
	d.dir = filepath.Join(folder.Dir(), "tries")
	d.descriptors = descriptors
	counters, _ := os.ReadDir(d.dir)
	for _, counter := range counters {
		f := endpoint.DropFile{Name: counter.Name()}
		if !folder.HasDrop(f) {
			d.clear(f)
		} else if diedInHandler {
			d.set(f, max(d.count(f)-1, 0))
		}
	}
}

func (d *fileDeaths) count(f endpoint.DropFile) int {
	info, err := os.Stat(filepath.Join(d.dir, f.Name))
	if err != nil {
		return 0
	}
	return int(info.Size())
}

func (d *fileDeaths) set(f endpoint.DropFile, deaths int) {
	path := filepath.Join(d.dir, f.Name)
	if os.Truncate(path, int64(deaths)) == nil { // far cheaper than making the counter for each attempt
		return
	}
	_ = d.descriptors.use(func() error {
		_ = os.Mkdir(d.dir, 0o700)
		return os.WriteFile(path, make([]byte, deaths), 0o600)
	})
}

func (d *fileDeaths) clear(f endpoint.DropFile) { _ = os.Remove(filepath.Join(d.dir, f.Name)) }

// An attempt is a stretch of work on a file. It is counted as a death until it ends.
type attempt struct {
	counts *fileDeaths
	file   endpoint.DropFile
	deaths int // before it; while there are any, it holds counts.oneAtATime
}

func (d *fileDeaths) begin(f endpoint.DropFile) (*attempt, error) {
	a := &attempt{counts: d, file: f, deaths: d.count(f)}
	if a.deaths >= maxDeaths {
		return nil, errKeepsDying
	}
	a.start()
	return a, nil
}

// start counts the attempt only once it has the lock, since a death before that is another file's.
func (a *attempt) start() {
	if a.deaths > 0 {
		a.counts.oneAtATime.Lock()
	}
	a.counts.set(a.file, a.deaths+1)
}

func (a *attempt) unlock() {
	if a.deaths > 0 {
		a.counts.oneAtATime.Unlock()
	}
}

// whileUnlocked lets other files go on during an external handler's call. The attempt
// stays counted for that time, since [fileDeaths.open] takes off a death in a handler.
func (a *attempt) whileUnlocked(call func()) {
	if a.deaths == 0 {
		call()
		return
	}
	a.unlock()
	call()
	a.counts.set(a.file, a.deaths)
	a.start()
}

// forgetDeaths follows an operation of the file's that has got through.
func (a *attempt) forgetDeaths() {
	if a.deaths > 0 {
		a.counts.set(a.file, 1)
		a.unlock()
		a.deaths = 0
	}
}

func (a *attempt) end() {
	a.counts.set(a.file, 0)
	a.unlock()
}
