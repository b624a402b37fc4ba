// Package neighbourtest holds only tests. They run senders and receivers as real
// processes, to show that Handoff shares a device safely: with other users, with
// other copies of an app, and with unusual environments.
package neighbourtest
