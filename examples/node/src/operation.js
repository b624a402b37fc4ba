// Turns the app's values into an operation, and a stored answer back into the app's values.
import { createHash, randomUUID } from 'node:crypto'
import { encode } from 'cborg'
import { decodeItem } from './cbor.js'
import { HandoffError, asError } from './errors.js'
import { toMessage } from './messages.js'
import { MAX_DEPTH, encodePayload } from './payload.js'

/** @import { Op } from './messages.js' */
/** @import { Entry, FinalStatus } from './state.js' */

/**
 * @typedef {object} EnqueueOptions
 * @property {string} [id] Makes it safe to enqueue the same work twice. A random UUID by default.
 * @property {string} [resource] A name to which the receiver attaches a version.
 * @property {number} [ifVersion] Run only if the resource has this version. 0 means that it has none yet.
 * @property {Date | number} [deadline] Do not run after this time. A number is Unix time in ms.
 */

/**
 * @typedef {object} Operation
 * @property {string} id
 * @property {string} kind
 * @property {'pending' | FinalStatus} status
 * @property {string} [code] Why it was rejected.
 * @property {string} [message]
 * @property {number} [version] The resource's version, once there is an answer.
 * @property {unknown} [body] The handler's result. Undefined if there is none, or if it is not CBOR.
 * @property {Uint8Array} [bodyBytes] The same, as it came.
 */

/**
 * @typedef {object} Draft An operation that has no stamp yet.
 * @property {Op} op
 * @property {string} print A fingerprint of its content.
 */

const VALUE_SHAPE = { depth: MAX_DEPTH, keys: Infinity, items: Infinity }

/**
 * @param {string} kind
 * @param {unknown} value
 * @param {EnqueueOptions} options
 * @returns {Draft}
 */
export function draft(kind, value, { id = randomUUID(), resource, ifVersion, deadline, ...unknown }) {
  try {
    // A misspelt ifVersion would otherwise turn compare-and-set into a blind write.
    for (const key of Object.keys(unknown)) throw new Error(`there is no option ${JSON.stringify(key)}`)
    const payload = encodePayload(value)
    const time = deadline instanceof Date ? deadline.getTime() : deadline
    const op = /** @type {Op} */ (toMessage({ type: 'op', id, kind, payload, resource, if_version: ifVersion, deadline: time }))
    const print = createHash('sha256').update(encode([kind, op.resource, op.if_version])).update(payload).digest('base64')
    return { op, print }
  } catch (cause) {
    throw new HandoffError('invalid', `cannot enqueue the operation: ${asError(cause).message}`, { cause })
  }
}

/**
 * @param {Entry} entry
 * @returns {Operation}
 */
export function describe({ id, kind, answer }) {
  if (!answer) return { id, kind, status: 'pending' }
  const { status, code, message, version = 0, body } = answer
  return { id, kind, status, code, message, version, body: body && decodeBody(body), bodyBytes: body?.slice() }
}

/** @param {Uint8Array} body */
function decodeBody(body) {
  try {
    return decodeItem(body, VALUE_SHAPE)
  } catch {
    // The status is true whatever the body holds, and the app still has the bytes.
    return undefined
  }
}
