// Frames: SPEC.md section 4.
import { encode } from 'cborg'
import { decodeItem } from './cbor.js'
import { HandoffError, asError } from './errors.js'
import { toMessage } from './messages.js'

/** @import { Message } from './messages.js' */

const MAX_FRAME = (16 << 20) + (64 << 10)
const MESSAGE_SHAPE = { depth: 16, keys: 256, items: 65536 }

/**
 * For text keys, cborg's default order is the one that F2 asks for.
 * @param {Message} message
 */
export function encodeFrame(message) {
  const body = encode(toMessage(message))
  const frame = Buffer.concat([Buffer.alloc(4), body])
  frame.writeUInt32BE(body.length)
  return frame
}

/** Finds the messages in a stream, however it is cut up (F1). */
export class FrameReader {
  /** @type {Buffer[]} */
  #chunks = []
  #size = 0
  /** Chunks are joined only once this many bytes are there, so a large frame is copied once. */
  #needed = 4;

  /**
   * Yields each message that the chunk completes, and throws at the first frame that must be refused.
   * @param {Buffer} chunk
   * @returns {Generator<Message>}
   */
  *read(chunk) {
    this.#chunks.push(chunk)
    this.#size += chunk.length
    if (this.#size < this.#needed) return

    let rest = Buffer.concat(this.#chunks)
    for (;;) {
      this.#needed = rest.length < 4 ? 4 : 4 + rest.readUInt32BE()
      if (this.#needed - 4 > MAX_FRAME) throw new HandoffError('too-large', `a frame of ${this.#needed - 4} bytes`)
      if (rest.length < this.#needed) break
      yield decodeMessage(rest.subarray(4, this.#needed))
      rest = rest.subarray(this.#needed)
    }
    this.#chunks = [rest]
    this.#size = rest.length
  }
}

/** @param {Uint8Array} body */
function decodeMessage(body) {
  let map
  try {
    map = decodeItem(body, MESSAGE_SHAPE)
  } catch (cause) {
    throw new HandoffError('bad-frame', `a frame cannot be read: ${asError(cause).message}`, { cause })
  }
  if (Object.getPrototypeOf(map ?? 0) !== Object.prototype) {
    throw new HandoffError('bad-frame', 'a frame is not a map with distinct text keys')
  }
  return toMessage(/** @type {Record<string, unknown>} */ (map))
}
