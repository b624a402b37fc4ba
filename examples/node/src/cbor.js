// cborg reads every token. This file adds what F3 and F5 ask for and its decoder lacks:
// strings in chunks, any tag or simple value, and limits on shape.
import { isUtf8 } from 'node:buffer'
import { Tagged, Token, Tokenizer, Type } from 'cborg'

/** Stands for a text string that is not UTF-8, which is a fault only where somebody reads it. */
export const BAD_TEXT = Symbol('invalid UTF-8')

const BREAK = 0xff
const TOKENS = { allowBigInt: true, allowIndefinite: true, retainStringBytes: true }

/** @typedef {{depth: number, keys: number, items: number}} Shape */

/**
 * Decodes exactly one item. A map with distinct text keys becomes an object, and any other a Map.
 * @param {Uint8Array} bytes
 * @param {Shape} shape
 * @returns {unknown}
 */
export function decodeItem(bytes, shape) {
  const reader = new Reader(bytes, shape)
  const item = reader.item(0)
  if (reader.peek() !== undefined) throw new Error('bytes follow the item')
  return item
}

class Reader {
  #tokens
  #shape

  /**
   * @param {Uint8Array} bytes
   * @param {Shape} shape
   */
  constructor(bytes, shape) {
    // Slices of a plain Uint8Array are copies, while those of a Buffer would keep all of it alive.
    this.#tokens = new Tokenizer(new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.length), TOKENS)
    this.#shape = shape
  }

  peek(ahead = 0) {
    return this.#tokens.data[this.#tokens.pos() + ahead]
  }

  /**
   * @param {number} depth how many maps and arrays enclose the item
   * @returns {unknown}
   */
  item(depth) {
    // Tags do not count as nesting, so a long chain of them must not use the stack.
    const tags = []
    let token = this.#token()
    for (; token.type === Type.tag; token = this.#token()) tags.push(token.value)
    return tags.reduceRight((value, tag) => this.#tagged(tag, value), this.#value(token, depth))
  }

  /**
   * @param {number | bigint} tag
   * @param {unknown} value
   */
  #tagged(tag, value) {
    if (tag === 64 && value instanceof Uint8Array) return value
    return new Tagged(Number(tag), value)
  }

  /**
   * @param {Token} token
   * @param {number} depth
   * @returns {unknown}
   */
  #value(token, depth) {
    if (token.type === Type.break) throw new Error('a break is out of place')
    if (token.type === Type.string) return !token.byteValue || isUtf8(token.byteValue) ? token.value : BAD_TEXT
    if (token.type !== Type.array && token.type !== Type.map) return token.value

    if (depth >= this.#shape.depth) throw new Error(`it nests more than ${this.#shape.depth} deep`)
    if (token.type === Type.array) return this.#list(token.value, this.#shape.items, () => this.item(depth + 1))
    /** @type {[unknown, unknown][]} */
    const pairs = this.#list(token.value, this.#shape.keys, () => [this.item(depth + 1), this.item(depth + 1)])
    const map = new Map(pairs)
    return map.size === pairs.length && pairs.every(([key]) => typeof key === 'string') ? Object.fromEntries(map) : map
  }

  /**
   * @template T
   * @param {number} length Infinity if a break ends the list
   * @param {number} limit
   * @param {() => T} read
   */
  #list(length, limit, read) {
    const list = []
    while (length === Infinity ? this.peek() !== BREAK : list.length < length) {
      if (list.length === limit) throw new Error(`a map or array has more than ${limit} members`)
      list.push(read())
    }
    if (length === Infinity) this.#skip(1)
    return list
  }

  /** @returns {Token} */
  #token() {
    const first = this.peek()
    if (first === undefined) throw new Error('it is cut short')
    if (first === 0x5f || first === 0x7f) return this.#chunked(first === 0x5f ? Type.bytes : Type.string)
    const wide = first === 0xf8 && (this.peek(1) ?? 0) >= 32
    if (!wide && (first < 0xe0 || first > 0xf3)) return this.#tokens.next()
    const simple = wide ? this.peek(1) : first - 0xe0
    this.#skip(wide ? 2 : 1)
    return new Token(Type.undefined, Symbol(`simple(${simple})`))
  }

  /** @param {Type} type */
  #chunked(type) {
    this.#skip(1)
    const chunks = this.#list(Infinity, Infinity, () => {
      const chunk = this.#tokens.next()
      if (chunk.type !== type) throw new Error('a string has a chunk of another type')
      return this.#value(chunk, 0)
    })
    if (type === Type.string) return new Token(type, chunks.includes(BAD_TEXT) ? BAD_TEXT : chunks.join(''))
    return new Token(type, new Uint8Array(Buffer.concat(/** @type {Uint8Array[]} */ (chunks))))
  }

  /** @param {number} count */
  #skip(count) {
    this.#tokens = new Tokenizer(this.#tokens.data.subarray(this.#tokens.pos() + count), TOKENS)
  }
}
