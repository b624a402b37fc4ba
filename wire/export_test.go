package wire

// MarshalValue is [Marshal] for a type that is made at run time.
var MarshalValue = marshal

var IsNull = isNull
