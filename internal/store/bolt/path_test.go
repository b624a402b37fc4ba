package bolt

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

func skipIfOpenFilesStay(t *testing.T) {
	if openFilesStay {
		t.Skip("the system refuses to delete or move an open file")
	}
}

// replaceFile puts another file at the path.
func replaceFile(path string, content []byte) error {
	return errors.Join(os.Remove(path), os.WriteFile(path, content, 0o600))
}

func TestAStoreThatIsNoLongerAtItsPathStops(t *testing.T) {
	skipIfOpenFilesStay(t)
	places := map[string]func(*testing.T) Options{
		"own":   ownFile,
		"app's": func(t *testing.T) Options { return appsDB(t, nil) },
	}
	changes := map[string]func(path string, backup []byte) error{
		"deleted":            func(path string, _ []byte) error { return os.Remove(path) },
		"its folder deleted": func(path string, _ []byte) error { return os.RemoveAll(filepath.Dir(path)) },
		"moved":              func(path string, _ []byte) error { return os.Rename(path, path+".old") },
		"replaced":           replaceFile,
		"overwritten":        func(path string, backup []byte) error { return os.WriteFile(path, backup, 0o600) },
	}
	jobs := map[string]func(*tx) error{"a write": putting("b", nil), "a read": doingNothing}
	for place, options := range places {
		for name, change := range changes {
			for kind, job := range jobs {
				t.Run(place+"/"+name+"/"+kind, func(t *testing.T) {
					o := options(t)
					s := openStore(t, o)
					backup := mustReadFile(t, s.Path())
					s.mustPut("a", nil)

					testenv.Must(t, change(s.Path(), backup))
					testenv.WantError(t, s.write(job), handoff.ErrStopped, "deleted, moved or replaced")
					if o.DB == nil || name == "overwritten" {
						return
					}
					testenv.Must(t, s.Close())
					if openError(t, o) == nil {
						t.Fatal("the store opened again in the same database")
					}
				})
			}
		}
	}
}

func TestCompactingSparesAFileThatHasTakenTheStoresPlace(t *testing.T) {
	skipIfOpenFilesStay(t)
	s := openWasteful(t, ownFile(t))
	restored := []byte("a backup")
	testenv.Must(t, replaceFile(s.Path(), restored))

	err := s.db.Compact()
	if _, failed := errors.AsType[*store.Failure](err); !failed || !strings.Contains(err.Error(), "replaced") {
		t.Fatalf("got %v; want a failure that stops the store", err)
	}
	if !bytes.Equal(mustReadFile(t, s.Path()), restored) {
		t.Fatal("the file was overwritten")
	}
}

func TestAnAppsDatabaseThatACopyHasReplacedIsRefused(t *testing.T) {
	skipIfOpenFilesStay(t)
	o := appsDB(t, nil)
	path := o.DB.Path()
	testenv.Must(t, replaceFile(path, mustReadFile(t, path)))
	if err := openError(t, o); err == nil || !strings.Contains(err.Error(), "replaced") {
		t.Fatalf("got %v", err)
	}
}
