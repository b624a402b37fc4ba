// Package loadtest holds only tests. They show that no sender keeps another from being
// served, that memory and descriptors are bounded, and that work grows with the job.
//
// They count turns, bytes and allocations, and never time. Most counts are the whole
// process's, so no test here runs in parallel.
package loadtest
