package handoff_test

import (
	"errors"
	"fmt"
	"time"

	"github.com/localhandoff/handoff/handoff"
)

// Declare kinds in a package that both apps import, so that they agree on the types.
func ExampleNewKind() {
	type Change struct {
		Part string `cbor:"part"`
		N    int    `cbor:"n"`
	}
	type Level struct {
		Count int `cbor:"count"`
	}
	var TakeStock = handoff.NewKind[Change, Level]("stock.take")

	fmt.Println(TakeStock.Name())
	// Output: stock.take
}

// What a handler returns from Reject is what the sender's Wait returns.
func ExampleReject() {
	err := handoff.Reject("out-of-stock", "only 3 left")

	if rejection, ok := errors.AsType[*handoff.Rejection](err); ok {
		fmt.Println(rejection.Code)
		fmt.Println(rejection.Message)
	}
	// Output:
	// out-of-stock
	// only 3 left
}

// Retry is not an answer: the operation stays pending, and is offered again.
func ExampleRetry() {
	err := handoff.Retry(time.Minute, errors.New("the printer is out of paper"))

	fmt.Println(errors.Is(err, handoff.ErrPending))
	if later, ok := errors.AsType[*handoff.RetryError](err); ok {
		fmt.Println(later.After, later.Cause)
	}
	// Output:
	// true
	// 1m0s the printer is out of paper
}
