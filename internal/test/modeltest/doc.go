// Package modeltest holds the tests that take a real sender and a real receiver
// through years of simulated time: some scripted, and one random that checks
// SPEC.md's guarantees against a model.
//
// To repeat one random run, or to try more than the usual few:
//
//	go test ./internal/test/modeltest -run Model -args -first=1234 -seeds=1
package modeltest
