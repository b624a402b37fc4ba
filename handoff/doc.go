// Package handoff holds the words that a sending and a receiving app share:
// the [Kind] of an operation, its [ID], and the errors that either may see.
//
// One app hands another on the same device an operation. It takes effect once
// and in order, and the sender learns the result, whichever of them crashes and
// however long either stays closed.
//
// The packages of this module:
//
//   - handoff: declare kinds here, in a package that both apps import.
//   - sender: a durable outbox that delivers to one receiver.
//   - receiver: runs handlers, and commits each effect with its result.
//   - wire: the protocol's frames and messages, for tools and other transports.
//   - conformance: judges an implementation of the protocol from outside.
package handoff
