module github.com/localhandoff/handoff/bench

go 1.27.0

replace github.com/localhandoff/handoff => ../

require (
	github.com/localhandoff/handoff v0.0.0
	github.com/mattn/go-sqlite3 v1.14.58
	github.com/redis/go-redis/v9 v9.24.1
	go.etcd.io/bbolt v1.5.1
	golang.org/x/sys v0.51.0
)

require (
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	github.com/fxamacker/cbor/v2 v2.10.0 // indirect
	github.com/x448/float16 v0.8.4 // indirect
	go.uber.org/atomic v1.12.0 // indirect
	golang.org/x/sync v0.25.0 // indirect
)
