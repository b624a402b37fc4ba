package storetest

import (
	"bytes"
	"fmt"
	"reflect"
	"testing"
)

// equal reports where got differs from want. It takes a nil slice and an empty one as alike.
func equal[V any](t *testing.T, what string, got, want V) {
	t.Helper()
	if found := difference(reflect.ValueOf(got), reflect.ValueOf(want)); found != "" {
		t.Errorf("%s%s", what, found)
	}
}

// difference returns the path to the first difference and the two values there, or "".
func difference(got, want reflect.Value) string {
	switch got.Kind() {
	case reflect.Pointer:
		if got.IsNil() || want.IsNil() {
			return unless(got.IsNil() == want.IsNil(), got, want)
		}
		return difference(got.Elem(), want.Elem())
	case reflect.Struct:
		for i := range got.NumField() {
			if found := difference(got.Field(i), want.Field(i)); found != "" {
				return "." + got.Type().Field(i).Name + found
			}
		}
		return ""
	case reflect.Slice:
		return sliceDifference(got, want)
	}
	return unless(reflect.DeepEqual(got.Interface(), want.Interface()), got, want)
}

func sliceDifference(got, want reflect.Value) string {
	if got.Len() != want.Len() {
		return fmt.Sprintf(" has length %d; want %d", got.Len(), want.Len())
	}
	if got.Type() == reflect.TypeFor[[]byte]() && bytes.Equal(got.Bytes(), want.Bytes()) {
		return ""
	}
	for i := range got.Len() {
		if found := difference(got.Index(i), want.Index(i)); found != "" {
			return fmt.Sprintf("[%d]%s", i, found)
		}
	}
	return ""
}

func unless(alike bool, got, want reflect.Value) string {
	if alike {
		return ""
	}
	return fmt.Sprintf(" is %.200s; want %.200s", fmt.Sprint(got), fmt.Sprint(want))
}
