//go:build pages16k

package testenv

import (
	_ "unsafe" // for go:linkname

	_ "go.etcd.io/bbolt" // so that its default is set before this file changes it
)

// With the build tag "pages16k", new bbolt files get the pages that they have on Apple silicon.
//
//go:linkname defaultPageSize go.etcd.io/bbolt/internal/common.DefaultPageSize
var defaultPageSize int

func init() {
	PageSize = 16 << 10
	defaultPageSize = PageSize
}
