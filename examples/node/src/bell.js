const MAX_TIMER_MS = 2 ** 31 - 1

/** Wakes one waiter. A ring that comes while nobody waits is kept, so none is missed. */
export class Bell {
  #rung = false
  /** @type {(() => void) | undefined} */
  #wake

  ring() {
    this.#rung = true
    this.#wake?.()
  }

  /** @param {number} until a time on `performance.now()`'s clock, or Infinity. The wait may end sooner. */
  async wait(until) {
    if (!this.#rung) {
      const delay = Math.min(Math.max(Math.ceil(until - performance.now()), 1), MAX_TIMER_MS)
      const timer = until === Infinity ? undefined : setTimeout(() => this.ring(), delay)
      await new Promise((resolve) => (this.#wake = () => resolve(undefined)))
      clearTimeout(timer)
    }
    this.#rung = false
  }
}
