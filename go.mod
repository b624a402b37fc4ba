module github.com/localhandoff/handoff

go 1.26.0

require (
	github.com/fxamacker/cbor/v2 v2.10.0
	github.com/google/uuid v1.6.0
	github.com/x448/float16 v0.8.4
	go.etcd.io/bbolt v1.5.1
	golang.org/x/sys v0.51.0
)
