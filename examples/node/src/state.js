// What an outbox holds, as the sum of its journal's records. No I/O.

/** @import { Op } from './messages.js' */

/**
 * @typedef {'accepted' | 'rejected' | 'mismatch' | 'forgotten'} FinalStatus
 * @typedef {{status: FinalStatus, code?: string, message?: string, version?: number, body?: Uint8Array}} Answer
 * @typedef {{id: string, kind: string, stamp: number, print: string, op?: Op, answer?: Answer}} Stored
 *   Has `op` while it is pending, and `answer` from then on.
 * @typedef {Stored & {after?: number, next?: Entry}} Entry
 * @typedef {{marks: Partial<Marks>} | {add: Stored} | {cancel: string} | {answer: Answer}} Change
 *   An answer is for the head.
 */

/**
 * @typedef {object} Marks
 * @property {number} format
 * @property {string} outbox The identity, in hex (S5).
 * @property {string} from
 * @property {string} to
 * @property {number} stamp The highest stamp given out, or seen as `welcome.last` (S7).
 * @property {number} settled The newest stamp with a stored answer (S11).
 * @property {number} dropped Operations up to this stamp have been put in a drop file (D3).
 * @property {number} lost The highest `welcome.lost` seen (S12).
 * @property {number} losses How often that has risen.
 * @property {number} told What `losses` was when the app last took note.
 */

/** More than an entry's fixed fields take in the journal. */
const OVERHEAD = 512

/**
 * What an entry counts for against the limits, in bytes.
 * @param {Omit<Stored, 'stamp' | 'print'>} entry
 */
export function weight({ id, kind, op, answer }) {
  const texts = [id, kind, op?.id, op?.kind, op?.resource, answer?.code, answer?.message]
  return OVERHEAD + Buffer.byteLength(texts.join('')) + (op?.payload.length ?? 0) + (answer?.body?.length ?? 0)
}

/** The entries form one chain in stamp order: the answered ones from `#oldest`, then the pending ones from `head`. */
export class State {
  /** @type {Marks} */
  marks = { format: 0, outbox: '', from: '', to: '', stamp: 0, settled: 0, dropped: 0, lost: 0, losses: 0, told: 0 }
  /** @type {Map<string, Entry>} */
  entries = new Map()
  /** @type {Entry | undefined} */
  head
  /** @type {Entry | undefined} */
  tail
  pending = 0
  pendingBytes = 0
  answeredBytes = 0
  /** @type {Entry | undefined} */
  #oldest
  #maxAnsweredBytes

  /** @param {number} maxAnsweredBytes */
  constructor(maxAnsweredBytes) {
    this.#maxAnsweredBytes = maxAnsweredBytes
  }

  /** @param {Change} change */
  apply(change) {
    if ('marks' in change) Object.assign(this.marks, change.marks)
    else if ('add' in change) this.#add({ ...change.add })
    else if ('answer' in change) this.#answer(change.answer)
    else {
      const op = this.entries.get(change.cancel)?.op
      if (op) op.cancel = true
    }
  }

  /** @returns {Change[]} the fewest changes that give this state */
  snapshot() {
    const adds = Array.from(this.entries.values(), ({ id, kind, stamp, print, op, answer }) => ({
      add: { id, kind, stamp, print, op, answer }
    }))
    return [{ marks: this.marks }, ...adds]
  }

  /**
   * A pending entry as it is to be sent now (S1, S8).
   * @param {Entry} entry
   * @returns {Op}
   */
  message(entry) {
    return { .../** @type {Op} */ (entry.op), stamp: entry.stamp, after: entry === this.head ? undefined : entry.after }
  }

  /** @param {Entry} entry */
  #add(entry) {
    entry.after = this.tail?.stamp
    if (this.tail) this.tail.next = entry
    this.tail = entry
    this.#oldest ??= entry
    this.entries.set(entry.id, entry)
    this.marks.stamp = Math.max(this.marks.stamp, entry.stamp)
    if (entry.answer) {
      this.answeredBytes += weight(entry)
    } else {
      this.head ??= entry
      this.pending++
      this.pendingBytes += weight(entry)
    }
  }

  /** @param {Answer} answer */
  #answer(answer) {
    const entry = /** @type {Entry} */ (this.head)
    this.head = entry.next
    this.pending--
    this.pendingBytes -= weight(entry)
    entry.op = undefined
    entry.answer = answer
    this.answeredBytes += weight(entry)
    this.marks.settled = entry.stamp

    while (this.answeredBytes > this.#maxAnsweredBytes && this.#oldest && this.#oldest !== entry) {
      this.answeredBytes -= weight(this.#oldest)
      this.entries.delete(this.#oldest.id)
      this.#oldest = this.#oldest.next
    }
  }
}
