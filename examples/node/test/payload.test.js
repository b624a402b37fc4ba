import assert from 'node:assert/strict'
import { test } from 'node:test'
import { runInNewContext } from 'node:vm'
import { Tagged } from 'cborg'
import { Scene } from './support.js'

class Point {
  x = 1
  colour() {
    return '#fff'
  }
}

class Secret {
  #amount = 5
  amount() {
    return this.#amount
  }
}

class LabelledSecret extends Secret {
  label = 'a'
}

const amounts = new WeakMap()

class Guarded {
  label = 'a'
  get amount() {
    return amounts.get(this)
  }
}

class Opaque {
  amount() {
    return amounts.get(this)
  }
}

test('a value that arrives equal keeps its bytes, which are fingerprinted', async (t) => {
  const shared = [1]
  const bytes = Uint8Array.of(1, 2, 3)
  const cases = [
    [undefined, 'f6'],
    [[null, undefined, true], '83f6f7f5'],
    [[-0, -1, 1.5, 0.1, NaN, -Infinity, 2 ** 53], '870020f93e00fb3fb999999999999af97e00f9fc00fa5a000000'],
    [[2n ** 64n - 1n, -(2n ** 64n)], '821bffffffffffffffff3bffffffffffffffff'],
    ['\ufffd😀', '67efbfbdf09f9880'],
    [[Object(1), Object('a'), Object(false), Object(2n)], '84016161f402'],
    [{ bb: 1, é: 2, c: 3, 10: 4, absent: undefined }, 'a4616303623130046262620162c3a902'],
    [JSON.parse('{"__proto__": 1, "constructor": 2}'), 'a2695f5f70726f746f5f5f016b636f6e7374727563746f7202'],
    [Object.assign(Object.create(null), { x: 1 }), 'a1617801'],
    [new Point(), 'a1617801'],
    [new Proxy({ x: [1] }, {}), 'a161788101'],
    [new Map([['a', undefined], [2, 1]]), 'a202016161f7'],
    [[shared, shared], '8281018101'],
    [[bytes.subarray(1), Buffer.from([1]), bytes.buffer, new DataView(bytes.buffer, 2), Uint8ClampedArray.of(255)], '85420203410143010203410341ff'],
    [new Date(0), `7818${Buffer.from('1970-01-01T00:00:00.000Z').toString('hex')}`],
    [new Tagged(32, 'a'), 'd8206161'],
    [runInNewContext('({ x: [new Map(), Uint8Array.of(1), {}] })'), 'a1617883a04101a0']
  ]
  const scene = new Scene(t)
  const sender = await scene.open()
  await Promise.all(cases.map(([value]) => sender.enqueue('add', value)))
  await sender.close()
  assert.deepEqual(scene.dropped().map((op) => Buffer.from(op.payload).toString('hex')), cases.map(([, hex]) => hex))
})

test('any other value is refused with its path', async (t) => {
  const cycle = {}
  cycle.self = cycle
  const typedArrays = [Int8Array, Int16Array, Uint16Array, Int32Array, Uint32Array, Float32Array, Float64Array, BigInt64Array, BigUint64Array]
  const builtIns = [new Set([1]), new WeakMap(), new WeakRef({}), new TypeError('x'), /x/, Promise.resolve(), new SharedArrayBuffer(1), new Intl.Locale('en')]
  const instances = [
    new Secret(), new LabelledSecret(), new Guarded(), new Opaque(), Object.create({ inherited: 1 }),
    new URL('file:///a'), new URLSearchParams('a=1'), new Blob(['a']), [1].values(), (function* () {})()
  ]
  const cases = [
    ...typedArrays.map((Type) => [new Type(1), '', `unsupported type ${Type.name}`]),
    ...builtIns.map((value) => [value, '', 'unsupported type']),
    ...instances.map((value) => [value, '', 'more than its public fields']),
    [runInNewContext('new Float32Array(1)'), '', 'unsupported type Float32Array'],
    [() => {}, '', 'unsupported type function'],
    [Symbol('s'), '', 'unsupported type symbol'],
    [Object(Symbol('s')), '', 'unsupported type Symbol'],
    [{ [Symbol('s')]: 1 }, '', 'Symbol(s)'],
    [Object.assign([1], { 2: 3 }), '[1]', 'hole'],
    [new Array(2 ** 32 - 1), '[0]', 'hole'],
    [Object.assign([1], { total: 1 }), '', '"total"'],
    [Object.assign(new Map(), { total: 1 }), '', '"total"'],
    [new Date(NaN), '', 'invalid'],
    [new Date(8e15), '', 'year'],
    ['\ud800', '', 'lone surrogate'],
    [Object('\ud800'), '', 'lone surrogate'],
    [{ '\udc00': 1 }, '["\\udc00"]', 'lone surrogate'],
    [2n ** 64n, '', '64 bits'],
    [new Map([[1, 'a'], [1n, 'b']]), '[1]', 'the same in CBOR'],
    [new Map([['a b', new Set()]]), '["a b"]', 'unsupported type Set'],
    [new Tagged(1, new Float32Array(1)), '', 'unsupported type Float32Array'],
    [cycle, '.self', 'contains it'],
    [{ get broken() { throw new Error('no value') } }, '.broken', 'no value']
  ]
  const sender = await new Scene(t).open()
  for (const [value, path, cause] of cases) {
    await assert.rejects(sender.enqueue('add', { items: [0, value] }), (error) => {
      assert.equal(error.code, 'invalid')
      assert.ok(error.message.includes(`payload.items[1]${path}: `) && error.message.includes(cause), `${error.message}; want ${cause}`)
      return true
    }, cause)
  }
  assert.deepEqual(sender.list(), [])
})
