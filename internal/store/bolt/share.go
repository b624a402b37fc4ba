package bolt

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/files"
)

// This file opens a store in the app's own database.

// claims holds the stores that are open in apps' databases, where no file lock can
// tell two Opens apart.
var claims sync.Map

type claim struct {
	bolt *bbolt.DB
	name string
}

func (c claim) Close() error {
	claims.Delete(c)
	return nil
}

func (d *db) share(options Options) (err error) {
	if options.Path != "" {
		return errors.New("set Path or DB, not both")
	}
	d.bolt = options.DB
	if d.bolt.Path() == "" || d.bolt.IsReadOnly() {
		return errors.New("the database must be open for writing")
	}
	d.pageSize = d.bolt.Info().PageSize
	d.path, err = filepath.Abs(d.bolt.Path()) // the app may change its working folder later
	if err != nil {
		return err
	}
	if err := d.identifyAppsFile(); err != nil {
		return err
	}
	d.owner = claim{d.bolt, d.name}
	if _, taken := claims.LoadOrStore(d.owner, nil); taken {
		return fmt.Errorf("%s in %s: %w", d.name, d.path, handoff.ErrInUse)
	}
	return nil
}

// identifyAppsFile notes which file the app's database has open. bbolt does not
// say, but it keeps that file locked, so a file at the path that is not locked is another.
func (d *db) identifyAppsFile() (err error) {
	d.identity, err = os.Stat(d.path)
	if files.IsMissing(err) {
		return errReplaced(d.path)
	}
	if err != nil || openFilesStay {
		return err
	}
	return d.guard(nil, func() error {
		other, err := bbolt.Open(d.path, 0o600, &bbolt.Options{ReadOnly: true, Timeout: time.Nanosecond})
		switch {
		case errors.Is(err, bolterrors.ErrTimeout):
			return nil
		case err != nil:
			return explain(d.path, err)
		}
		return errors.Join(errReplaced(d.path), other.Close())
	})
}
