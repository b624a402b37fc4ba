package store

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/testenv"
)

func TestAStoreThatIsNoLongerAtItsPathStops(t *testing.T) {
	if openFilesStay {
		t.Skip("the system refuses these changes")
	}
	changes := map[string]func(path string, backup []byte) error{
		"deleted":            func(path string, _ []byte) error { return os.Remove(path) },
		"its folder deleted": func(path string, _ []byte) error { return os.RemoveAll(filepath.Dir(path)) },
		"moved":              func(path string, _ []byte) error { return os.Rename(path, path+".old") },
		"replaced": func(path string, backup []byte) error {
			return errors.Join(os.Remove(path), os.WriteFile(path, backup, 0o600))
		},
		"overwritten": func(path string, backup []byte) error { return os.WriteFile(path, backup, 0o600) },
	}
	jobs := map[string]func(*Tx) error{"a write": putting("b", nil), "a read": func(*Tx) error { return nil }}
	for place, options := range map[string]func(*testing.T) Options{"own": ownFile, "app's": func(t *testing.T) Options { return appsDB(t, nil) }} {
		for name, change := range changes {
			for kind, job := range jobs {
				t.Run(place+"/"+name+"/"+kind, func(t *testing.T) {
					s := openStore(t, options(t))
					backup, err := os.ReadFile(s.Path)
					testenv.Must(t, err)
					testenv.Must(t, s.Do(t.Context(), putting("a", nil)))
					testenv.Must(t, change(s.Path, backup))
					testenv.WantError(t, s.Do(t.Context(), job), handoff.ErrStopped, "deleted, moved or replaced")
					if s.DB != nil && name != "overwritten" {
						testenv.Must(t, s.Close())
						if err := openError(t, Options{DB: s.DB, Name: s.Name, Tables: s.Tables}); err == nil {
							t.Fatal("the store opened again in the same database")
						}
					}
				})
			}
		}
	}
}

func TestShrinkingSparesAFileThatHasTakenTheStoresPlace(t *testing.T) {
	if openFilesStay {
		t.Skip("the system refuses this change")
	}
	s := openWasteful(t)
	restored := []byte("a backup")
	testenv.Must(t, errors.Join(os.Remove(s.Path), os.WriteFile(s.Path, restored, 0o600)))
	testenv.WantError(t, s.submit(t.Context(), between, s.shrink), handoff.ErrStopped, "replaced")
	if now, _ := os.ReadFile(s.Path); !bytes.Equal(now, restored) {
		t.Fatal("the file was overwritten")
	}
}

// openWasteful returns a store that is due to shrink. Its row "kept" takes a while to copy.
func openWasteful(t *testing.T) *Store {
	s := openStore(t, ownFile(t))
	for _, job := range []func(*Tx) error{putting("kept", make([]byte, keptSize)), putting("big", make([]byte, minWaste+1<<20)), putting("big", nil), putting("last", nil)} {
		testenv.Must(t, s.Do(t.Context(), job))
	}
	return s
}

const keptSize = 2 << 20

func TestAnAppsDatabaseThatACopyHasReplacedIsRefused(t *testing.T) {
	if openFilesStay {
		t.Skip("the system refuses this change")
	}
	o := appsDB(t, nil)
	path := o.DB.Path()
	same, err := os.ReadFile(path)
	testenv.Must(t, errors.Join(err, os.Remove(path), os.WriteFile(path, same, 0o600)))
	if err := openError(t, o); err == nil || !strings.Contains(err.Error(), "replaced") {
		t.Fatalf("got %v", err)
	}
}
