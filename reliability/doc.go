// Package reliability holds no code, only the tests that break things under the
// library: the power, the disk, the stores' files and the peer.
//
// Those that need Linux or root have the build tag "faults".
// docs/reliability.md says how to run them, and what they show.
package reliability
