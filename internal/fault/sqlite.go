package fault

import (
	"reflect"
	"strings"
)

// sqliteShortages are SQLite's own words for the result codes that pass by
// themselves: SQLITE_BUSY, SQLITE_NOMEM and SQLITE_FULL.
var sqliteShortages = map[int64]string{5: "database is locked", 7: "out of memory", 13: "database or disk is full"}

// isSQLiteShortage recognises the errors of the SQLite drivers, none of which the
// library links. It wants both the code and its words. Other libraries have codes
// too, and any error can quote the words from a payload.
func isSQLiteShortage(err error) bool {
	const primaryCode = 0xff // the bits above give detail
	words, known := sqliteShortages[codeOf(err)&primaryCode]
	return known && strings.Contains(err.Error(), words)
}

// codeOf returns the number that an error has as its method Code, as its field
// Code, or as its own value. Drivers differ in that. It returns 0 if there is none.
func codeOf(err error) int64 {
	code := reflect.ValueOf(err)
	method, target := code.MethodByName("Code"), reflect.Indirect(code)
	switch {
	case method.IsValid() && method.Type().NumIn() == 0 && method.Type().NumOut() == 1:
		code = method.Call(nil)[0]
	case target.Kind() == reflect.Struct:
		code = target.FieldByName("Code")
	}
	switch {
	case code.CanInt():
		return code.Int()
	case code.CanUint():
		return int64(code.Uint())
	}
	return 0
}
