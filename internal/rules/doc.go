// Package rules is the protocol of SPEC.md as functions of plain values. Nothing
// here reads a clock, a file or a socket, takes a lock or logs: the time is an
// argument, and what is to be stored or sent is a result.
//
// For the receiver:
//
//   - [CheckHello] and [Marks.Greet] open a connection or a drop file, and
//     [CheckRequest] checks each later message.
//   - [Decide] applies R1 to R6 to an operation, and [Conclude] R7 to R10.
//   - [Record.Prunable] says which records may go.
//
// For the sender:
//
//   - [CheckWelcome] and [CheckResult] check the receiver's messages.
//   - [State] is what an outbox stores about itself, and how each event changes that.
//   - [Window] is where each operation is between Enqueue and its stored answer.
//   - [State.Uncovered], [State.NextDrop] and [Pieces] say which work goes in which drop file.
package rules
