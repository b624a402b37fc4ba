// The messages of SPEC.md section 5. One table checks both what is read (F7) and what is written (F11).
import { BAD_TEXT } from './cbor.js'
import { HandoffError } from './errors.js'

/**
 * @typedef {{type: 'hello', versions: number[], from: string, to: string, outbox?: Uint8Array, settled?: number}} Hello
 * @typedef {{type: 'welcome', version: number, name: string, retention: number, kinds: string[],
 *   last?: number, lost?: number}} Welcome
 * @typedef {{type: 'op', id: string, kind: string, payload: Uint8Array, stamp?: number, after?: number,
 *   resource?: string, if_version?: number, deadline?: number, cancel?: boolean, requires?: string[]}} Op
 * @typedef {{type: 'result', id: string, status: string, body?: Uint8Array, code?: string, message?: string,
 *   version?: number, replayed?: boolean, wait?: number}} Result
 * @typedef {Hello | Welcome | Op | Result | {type: 'lookup', id: string} | {type: 'settle', upto: number}
 *   | {type: 'error', code: string, message: string}} Message
 * @typedef {{wants: string, fits: (value: unknown) => boolean, optional?: boolean, needs?: string}} Field
 */

export const VERSION = 1

/** @type {(min: number, max: number) => Field} */
const text = (min, max) => ({
  wants: max === Infinity ? 'text' : `text of ${min} to ${max} bytes`,
  fits: (v) => typeof v === 'string' && v.isWellFormed() && v.length >= min && Buffer.byteLength(v) <= max
})
/** @type {(min: number, max: number) => Field} */
const bytes = (min, max) => ({
  wants: `${min} to ${max} bytes`,
  fits: (v) => v instanceof Uint8Array && v.length >= min && v.length <= max
})
/** @type {(min: number) => Field} */
const integer = (min) => ({
  wants: `an integer from ${min} to 2^53 - 1`,
  fits: (v) => Number.isSafeInteger(v) && Number(v) >= min
})
/** @type {(min: number, item: Field) => Field} */
const list = (min, item) => ({
  wants: `a list of ${min} or more, each ${item.wants}`,
  fits: (v) => Array.isArray(v) && v.length >= min && v.every(item.fits)
})
/** @type {(field: Field, needs?: string) => Field} */
const optional = (field, needs) => ({ ...field, optional: true, needs })

/** @type {Field} */
export const appName = {
  wants: '1 to 100 of a-z 0-9 . _ -, with a letter or digit at each end, and not a Windows device such as "nul"',
  fits: (v) =>
    typeof v === 'string' &&
    /^[a-z0-9]([a-z0-9._-]{0,98}[a-z0-9])?$/.test(v) &&
    !/^(con|prn|aux|nul|com\d|lpt\d)(\.|$)/.test(v)
}
/** @type {Field} */
const bool = { wants: 'true or false', fits: (v) => typeof v === 'boolean' }
const uint = integer(0)
const label = text(1, 255)
const anyText = text(0, Infinity)

/** @type {Record<string, Record<string, Field>>} */
const FIELDS = {
  hello: {
    versions: list(1, uint),
    from: appName,
    to: appName,
    outbox: optional(bytes(16, 16)),
    settled: optional(uint, 'outbox')
  },
  welcome: {
    version: uint,
    name: appName,
    retention: uint,
    kinds: list(0, anyText),
    last: optional(uint),
    lost: optional(uint)
  },
  op: {
    id: label,
    kind: label,
    payload: bytes(0, 16 << 20),
    stamp: optional(integer(1)),
    after: optional(uint),
    resource: optional(label),
    if_version: optional(uint, 'resource'),
    deadline: optional(uint),
    cancel: optional(bool),
    requires: optional(list(1, anyText))
  },
  lookup: { id: label },
  settle: { upto: uint },
  result: {
    id: label,
    status: anyText,
    body: optional(bytes(0, 1 << 20)),
    code: optional(text(0, 255)),
    message: optional(text(0, 4096)),
    version: optional(uint),
    replayed: optional(bool),
    wait: optional(uint)
  },
  error: { code: anyText, message: anyText }
}

/**
 * Checks a map and returns its known fields, without the absent ones (F3, F4).
 * @param {Record<string, unknown>} map
 * @returns {Message}
 */
export function toMessage(map) {
  const type = String(checked(map, 'type', anyText))
  const fields = Object.hasOwn(FIELDS, type) && FIELDS[type]
  if (!fields) throw new HandoffError('unknown-type', `unknown message type ${JSON.stringify(type.slice(0, 40))}`)

  /** @type {Record<string, unknown>} */
  const message = { type }
  for (const [key, field] of Object.entries(fields)) {
    if (map[key] != null || !field.optional) message[key] = checked(map, key, field)
  }
  if (message.after && Number(message.after) >= Number(message.stamp ?? 0)) {
    throw new HandoffError('bad-message', 'after must be below stamp')
  }
  return /** @type {Message} */ (message)
}

/**
 * @param {Record<string, unknown>} map
 * @param {string} key
 * @param {Field} field
 */
function checked(map, key, field) {
  const value = map[key]
  if ([value].flat().includes(BAD_TEXT)) throw new HandoffError('bad-frame', `${key} is not UTF-8`)
  if (!field.fits(value)) throw new HandoffError('bad-message', `${key} must be ${field.wants}`)
  if (field.needs && map[field.needs] == null) throw new HandoffError('bad-message', `${key} needs ${field.needs}`)
  return value === 0 ? 0 : value // F3: -0.0 is 0.
}
