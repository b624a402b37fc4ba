// Decides what to send and which answers to take (S3, S8, S9). No I/O: times are passed in, in ms.
import { HandoffError } from './errors.js'

/** @import { Op, Result } from './messages.js' */
/** @import { Answer, Entry, FinalStatus, State } from './state.js' */

const MAX_OPS = 256
const MAX_BYTES = 4 << 20

/**
 * How long to wait, in ms, after this many setbacks in a row.
 * @param {number} setbacks
 */
export function backoff(setbacks) {
  return Math.min(25 * 2 ** setbacks, 1000)
}

/**
 * Any other status is not final (V2).
 * @param {string} status
 * @returns {status is FinalStatus}
 */
function isFinal(status) {
  return ['accepted', 'rejected', 'mismatch', 'forgotten'].includes(status)
}

export class Flight {
  #state
  /** @type {{entry: Entry, op: Op}[]} */
  #sent = []
  #bytes = 0
  #toDiscard = 0
  /**
   * Set while the head's latest answer is not final. It outlasts the connection.
   * @type {{until: number, setbacks: number, cancel?: boolean} | undefined}
   */
  #hold

  /** @param {State} state */
  constructor(state) {
    this.#state = state
  }

  /** Whether an answer is owed. */
  get busy() {
    return this.#sent.length > 0
  }

  /** When the head may be sent. A cancellation that the receiver has not heard of does not wait. */
  get dueAt() {
    return this.#hold && this.#hold.cancel === this.#state.head?.op?.cancel ? this.#hold.until : 0
  }

  /** Starts again at the head, for a new connection. */
  restart() {
    this.#sent = []
    this.#bytes = 0
    this.#toDiscard = 0
  }

  /**
   * The operations to send now. Every answer that was taken must be in the state by then.
   * @param {number} now
   */
  next(now) {
    /** @type {Op[]} */
    const ops = []
    if (now < this.dueAt) return ops
    let entry = this.busy ? this.#sent.at(-1)?.entry.next : this.#state.head
    for (; entry && this.#sent.length < (this.#hold ? 1 : MAX_OPS) && this.#bytes < MAX_BYTES; entry = entry.next) {
      const op = this.#state.message(entry)
      this.#sent.push({ entry, op })
      this.#bytes += op.payload.length
      ops.push(op)
    }
    return ops
  }

  /**
   * @param {Result} result
   * @param {number} now
   * @returns {{entry: Entry, answer: Answer} | undefined} the answer, if it is to be taken
   */
  receive({ id, status, code, message, version, body, wait }, now) {
    const sent = this.#sent.shift()
    if (sent?.op.id !== id) throw new HandoffError('bad-message', `a result for ${JSON.stringify(id)} is out of turn`)
    this.#bytes -= sent.op.payload.length

    if (this.#toDiscard > 0) {
      this.#toDiscard--
    } else if (isFinal(status)) {
      this.#hold = undefined
      return { entry: sent.entry, answer: { status, code, message, version, body } }
    } else {
      const setbacks = this.#hold ? this.#hold.setbacks + 1 : 0
      this.#hold = { until: now + (wait || backoff(setbacks)), setbacks, cancel: sent.op.cancel }
      this.#toDiscard = this.#sent.length
    }
    return undefined
  }
}
