package wire_test

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"time"

	"github.com/google/uuid"
)

// A generator makes random types, and random values of them.
type generator struct {
	*rand.Rand
	// inAny leaves out the types that cannot be decoded, which the test needs to do to judge an any.
	inAny bool
}

func typesOf(values ...any) (types []reflect.Type) {
	for _, v := range values {
		types = append(types, reflect.TypeOf(v))
	}
	return types
}

var (
	anyType      = reflect.TypeFor[any]()
	ordinaryLeaf = append(typesOf(false, 0, int8(0), uint8(0), uint64(0), float32(0), 0.0, "", []byte{}, [3]byte{},
		time.Time{}, time.Second, big.Int{}, uuid.UUID{}, netip.Addr{}, Level(0), struct{}{}), anyType, anyType)
	awkwardLeaf = typesOf(clashing{}, shadowing{}, embeddedTwice{}, withMeta{}, unexportedValue{}, withSecret{}, Secret{},
		point{}, event{}, reminder{}, timestamp{}, ambiguous{}, labelled{}, price{}, Meta{})
	undecodableLeaf = append(typesOf(row{}, maybeTime{}, shout(""), whisper(""), forgetful(0), writeOnly(0), outcome{}),
		reflect.TypeFor[error]())
	keyTypes = append(typesOf("", "", 0, uint8(0), false, Level(0), uuid.UUID{}, time.Time{}), anyType)
)

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) typ(depth int) reflect.Type {
	if depth == 0 {
		return g.leaf()
	}
	switch g.IntN(10) {
	case 0, 1:
		return reflect.PointerTo(g.typ(depth - 1))
	case 2:
		return reflect.SliceOf(g.typ(depth - 1))
	case 3:
		return reflect.ArrayOf(g.IntN(3), g.typ(depth-1))
	case 4:
		return reflect.MapOf(pick(g, keyTypes...), g.typ(depth-1))
	case 5, 6, 7:
		return g.structType(depth)
	}
	return g.leaf()
}

func (g generator) leaf() reflect.Type {
	switch n := g.IntN(10); {
	case n < 2:
		return pick(g, awkwardLeaf...)
	case n == 2 && !g.inAny:
		return pick(g, undecodableLeaf...)
	}
	return pick(g, ordinaryLeaf...)
}

// structType draws names and keys from small sets, so that they clash.
func (g generator) structType(depth int) reflect.Type {
	var fields []reflect.StructField
	for _, i := range g.Perm(5)[:1+g.IntN(3)] {
		f := reflect.StructField{Name: string(rune('A' + i)), Type: g.typ(depth - 1), Tag: g.tag()}
		if depth > 1 && g.IntN(4) == 0 {
			embedded := g.structType(depth - 1)
			f.Anonymous = true
			f.Type = pick(g, embedded, reflect.PointerTo(embedded))
		}
		fields = append(fields, f)
	}
	return reflect.StructOf(fields)
}

func (g generator) tag() reflect.StructTag {
	if g.IntN(3) == 0 {
		return ""
	}
	key := pick(g, "", "", "", "", "A", "b", "long key", "1,keyasint", "01,keyasint", "-30,keyasint", "-")
	option := pick(g, "", "", ",omitempty", ",omitzero", ",omitempty,omitzero")
	return reflect.StructTag(fmt.Sprintf("%s:%q", pick(g, "cbor", "json"), key+option))
}

func (g generator) value(t reflect.Type, depth int) reflect.Value {
	v := reflect.New(t).Elem()
	g.fill(v, depth)
	return v
}

// fill leaves some parts zero. Its depth bounds how deeply one any holds another.
func (g generator) fill(v reflect.Value, depth int) {
	if g.IntN(5) == 0 || v.CanSet() && g.fillSpecial(v) {
		return
	}
	switch t := v.Type(); t.Kind() {
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int, reflect.Int8, reflect.Int64:
		v.SetInt(pick[int64](g, 1, -1, 23, 24, -25, 256, 1<<16, -1<<32-1, math.MaxInt64, math.MinInt64))
	case reflect.Uint8, reflect.Uint64:
		v.SetUint(pick[uint64](g, 1, 24, 255, 1<<32, math.MaxUint64))
	case reflect.Float32, reflect.Float64:
		v.SetFloat(pick(g, 1.5, 0.1, 1e10, 1e300, math.NaN(), math.Inf(-1), math.Copysign(0, -1), g.NormFloat64()))
	case reflect.String:
		v.SetString(pick(g, "a", "a", "B", "B", "é\x00", "longer than twenty-three bytes", "A", "1", "b", "\xff"))
	case reflect.Pointer:
		v.Set(g.value(t.Elem(), depth).Addr())
	case reflect.Slice, reflect.Array:
		if t.Kind() == reflect.Slice {
			v.Set(reflect.MakeSlice(t, g.IntN(3), 3))
		}
		for i := range v.Len() {
			g.fill(v.Index(i), depth)
		}
	case reflect.Map:
		v.Set(reflect.MakeMap(t))
		for range g.IntN(4) {
			v.SetMapIndex(g.key(t.Key()), g.value(t.Elem(), depth))
		}
	case reflect.Struct:
		for f, part := range v.Fields() {
			if f.IsExported() || f.Anonymous {
				g.fill(part, depth)
			}
		}
	case reflect.Interface:
		if t != anyType {
			v.Set(reflect.ValueOf(failure("failed")))
		} else if depth > 0 {
			g.inAny = true
			v.Set(g.value(g.typ(depth), depth-1))
		}
	default:
	}
}

func (g generator) key(t reflect.Type) reflect.Value {
	if t == anyType {
		return reflect.ValueOf(pick[any](g, "a", "b", 1, uint8(1), -1, 1.5, true, [1]int{1}))
	}
	return g.value(t, 0)
}

// fillSpecial covers the types whose data is unexported.
func (g generator) fillSpecial(v reflect.Value) bool {
	switch p := v.Addr().Interface().(type) {
	case *time.Time:
		year := pick(g, 2030, 2030, 2030, 2030, 1971, 1, 0, 9999, 10000, -1)
		offset := pick(g, 0, 0, 0, 0, 3600, 3600, 19800, -34200, -2670, 24*3600)
		if g.inAny && offset == -2670 {
			offset = 2670 // Time.UnmarshalBinary misreads the other, so the test could not judge it
		}
		*p = time.Date(year, 6, 1, 12, 0, 0, pick(g, 0, 120, 999999999), time.FixedZone("", offset))
	case *big.Int:
		p.Lsh(big.NewInt(pick[int64](g, 1, -1, 5)), pick[uint](g, 0, 63, 64, 100))
	case *netip.Addr:
		*p = netip.MustParseAddr(pick(g, "192.0.2.1", "2001:db8::1"))
	case *Secret:
		p.n = 7
	default:
		return false
	}
	return true
}
