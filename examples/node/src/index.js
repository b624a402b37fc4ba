export { HandoffError } from './errors.js'
export { openSender } from './sender.js'

/** @typedef {import('./sender.js').Sender} Sender */
/** @typedef {import('./sender.js').SenderOptions} SenderOptions */
/** @typedef {import('./operation.js').EnqueueOptions} EnqueueOptions */
/** @typedef {import('./operation.js').Operation} Operation */
