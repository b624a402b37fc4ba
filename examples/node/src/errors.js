/**
 * The first group comes from calls. The second only says why delivery is held up, in `status().error`.
 * @typedef {'invalid' | 'conflict' | 'full' | 'unknown-id' | 'closed' | 'locked' | 'damaged'
 *   | 'untrusted' | 'timeout' | 'disconnected' | 'refused'
 *   | 'bad-frame' | 'too-large' | 'bad-message' | 'unknown-type'} ErrorCode
 */

/** An error of the sender's own. Those of the file system are passed on as Node gives them. */
export class HandoffError extends Error {
  /**
   * @param {ErrorCode} code
   * @param {string} message
   * @param {ErrorOptions} [options]
   */
  constructor(code, message, options) {
    super(message, options)
    this.name = 'HandoffError'
    this.code = code
  }
}

/**
 * @param {unknown} error
 * @param {...string} codes
 */
export function hasCode(error, ...codes) {
  return error instanceof Error && 'code' in error && codes.includes(String(error.code))
}

/** @param {unknown} thrown */
export function asError(thrown) {
  return thrown instanceof Error ? thrown : new Error(String(thrown))
}
