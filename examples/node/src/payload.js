// Encodes the app's value as a payload. cborg alone would send some values as something else, such as a
// Float32Array as its raw bytes. So it is given a copy, in which each part has been checked.
import { Tagged, encode } from 'cborg'
import { asError } from './errors.js'

/** How many maps and arrays may enclose a value. */
export const MAX_DEPTH = 64

/** A class's source that names a private member. A colour such as '#fff' is none. */
const PRIVATE_NAME = /(?<!['"`\w])#[\p{ID_Start}$_]/u

/**
 * @param {unknown} value
 * @returns {Uint8Array}
 * @throws {Error} with the path of the first part that would not arrive equal
 */
export function encodePayload(value) {
  const copier = new Copier()
  try {
    return new Uint8Array(encode(copier.copy(value ?? null)))
  } catch (cause) {
    throw new Error(`${copier.path()}: ${asError(cause).message}`, { cause })
  }
}

class Copier {
  /** @type {unknown[]} The keys that lead to the part being copied. After an error they lead to its cause. */
  #keys = []
  /** @type {Set<object>} */
  #ancestors = new Set()

  path() {
    return `payload${this.#keys.map(pathStep).join('')}`
  }

  /**
   * @param {unknown} value
   * @returns {unknown}
   */
  copy(value) {
    if (typeof value !== 'object' || value === null) return checkPrimitive(value)
    if (this.#ancestors.has(value)) throw new Error('it refers to an object that contains it')
    this.#ancestors.add(value)
    const copy = this.#object(value)
    this.#ancestors.delete(value)
    return copy
  }

  /**
   * @param {any} value
   * @returns {unknown}
   */
  #object(value) {
    if (value[Symbol.toStringTag] === 'Tagged') return this.#tagged(value)
    const { builtIn, classes } = ancestry(value)
    const bytes = asBytes(value, builtIn)
    if (bytes) return bytes
    if (ArrayBuffer.isView(value)) throw new Error(`unsupported type ${builtIn}; send Array.from() of it, or its bytes as a Uint8Array`)
    if (!['Object', 'Array', 'Map', 'Date', 'String', 'Number', 'Boolean', 'BigInt'].includes(builtIn)) {
      throw new Error(`unsupported type ${builtIn}; send what it holds as an object, array or string`)
    }
    checkNothingIsHidden(value, builtIn, classes)
    if (builtIn === 'Date') return dateText(value)
    if (!['Object', 'Array', 'Map'].includes(builtIn)) return checkPrimitive(value.valueOf())

    if (this.#keys.length >= MAX_DEPTH) throw new Error(`it nests more than ${MAX_DEPTH} deep`)
    if (builtIn === 'Array') return this.#array(value)
    return builtIn === 'Map' ? this.#map(value) : this.#fields(value)
  }

  /**
   * @template T
   * @param {unknown} key
   * @param {() => T} copyMember
   */
  #at(key, copyMember) {
    this.#keys.push(key)
    const copy = copyMember()
    this.#keys.pop()
    return copy
  }

  /** @param {unknown[]} array */
  #array(array) {
    const copy = []
    for (let i = 0; i < array.length; i++) {
      copy.push(this.#at(i, () => {
        if (!(i in array)) throw new Error('the array has a hole here')
        return this.copy(array[i])
      }))
    }
    return copy
  }

  /** @param {Record<string, unknown>} object */
  #fields(object) {
    const copy = new Map()
    for (const key of Object.keys(object)) {
      this.#at(key, () => {
        const member = object[key]
        if (member !== undefined) copy.set(checkPrimitive(key), this.copy(member))
      })
    }
    return copy
  }

  /** @param {Map<unknown, unknown>} map */
  #map(map) {
    const copy = new Map()
    const encodedKeys = new Set()
    for (const [key, member] of map) {
      this.#at(key, () => {
        const keyCopy = this.copy(key)
        const encoded = Buffer.from(encode(keyCopy)).toString('latin1')
        if (encodedKeys.has(encoded)) throw new Error('another key of the Map is the same in CBOR')
        encodedKeys.add(encoded)
        copy.set(keyCopy, this.copy(member))
      })
    }
    return copy
  }

  /** @param {Tagged} tagged */
  #tagged({ tag, value }) {
    if (!Number.isSafeInteger(tag) || tag < 0) throw new Error(`${tag} is no CBOR tag`)
    return new Tagged(tag, this.copy(value))
  }
}

/** @param {unknown} key */
function pathStep(key) {
  if (typeof key === 'string') return /^[A-Za-z_$][\w$]*$/.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`
  return Object(key) === key ? '[an object]' : `[${String(key)}]`
}

/** @param {unknown} value */
function checkPrimitive(value) {
  if (typeof value === 'function' || typeof value === 'symbol') throw new Error(`unsupported type ${typeof value}`)
  if (typeof value === 'string' && !value.isWellFormed()) throw new Error('a string has a lone surrogate, which UTF-8 cannot hold')
  if (typeof value === 'bigint' && (value >= 2n ** 64n || value < -(2n ** 64n))) throw new Error('a BigInt does not fit in 64 bits')
  return value
}

/**
 * Returns the name of the built-in type that a value is or extends, and the prototypes before that one.
 * Unlike instanceof, this also works for values from another realm, such as a vm context.
 * @param {object} value
 */
function ancestry(value) {
  /** @type {object[]} */
  const classes = []
  for (let prototype = Object.getPrototypeOf(value); prototype; prototype = Object.getPrototypeOf(prototype)) {
    if (prototype === Object.prototype) break
    if (/^function \w+\(\) \{\s*\[native code\]\s*\}$/.test(constructorSource(prototype))) {
      return { builtIn: String(prototype.constructor.name), classes }
    }
    classes.push(prototype)
  }
  return { builtIn: 'Object', classes }
}

/** @param {object} prototype */
function constructorSource(prototype) {
  const constructor = Object.getOwnPropertyDescriptor(prototype, 'constructor')?.value
  return typeof constructor === 'function' ? Function.prototype.toString.call(constructor) : ''
}

/**
 * @param {any} value
 * @param {string} builtIn
 * @returns {Uint8Array | undefined} undefined unless the value is a sequence of bytes
 */
function asBytes(value, builtIn) {
  if (!['ArrayBuffer', 'Uint8Array', 'Uint8ClampedArray', 'DataView'].includes(builtIn)) return undefined
  if (ArrayBuffer.isView(value)) return new Uint8Array(value.buffer, value.byteOffset, value.byteLength)
  return new Uint8Array(value, 0, value.byteLength)
}

/**
 * Throws if an object has content besides what is sent of its type.
 * @param {any} value
 * @param {string} builtIn
 * @param {object[]} classes
 */
function checkNothingIsHidden(value, builtIn, classes) {
  const keys = Object.keys(value)
  // Only the fields of a class are sent, so one with none must keep its content elsewhere.
  const opaque = builtIn === 'Object' && keys.length === 0 && classes.some(constructorSource)
  if (opaque || classes.some(hidesContent)) {
    throw new Error(`an instance of ${value.constructor?.name || 'a class'} may hold more than its public fields; send a plain object`)
  }
  const symbol = Object.getOwnPropertySymbols(value).find((key) => Object.prototype.propertyIsEnumerable.call(value, key))
  if (symbol) throw new Error(`it has the key ${String(symbol)}, which CBOR cannot hold`)
  // Indexes come first among the keys, so any other is last.
  const last = keys.at(-1)
  if (builtIn === 'Object' || last === undefined) return
  const isIndex = /^(0|[1-9]\d*)$/.test(last) && Number(last) < value.length
  if (!isIndex) throw new Error(`the property ${JSON.stringify(last)} of this ${builtIn} would be left out`)
}

/**
 * Says whether a prototype gives its instances private members, getters or inherited data.
 * @param {object} prototype
 */
function hidesContent(prototype) {
  /** @param {string | symbol} key */
  const isMethod = (key) => typeof Object.getOwnPropertyDescriptor(prototype, key)?.value === 'function'
  return PRIVATE_NAME.test(constructorSource(prototype)) || !Reflect.ownKeys(prototype).every(isMethod)
}

/** @param {Date} date */
function dateText(date) {
  if (Number.isNaN(date.getTime())) throw new Error('the Date is invalid')
  const year = date.getUTCFullYear()
  if (year < 0 || year > 9999) throw new Error(`RFC 3339 cannot show the year ${year}`)
  return date.toISOString()
}
