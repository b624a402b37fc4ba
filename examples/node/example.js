// Adds five bolts to the stock of `handoff-demo receiver`, whether that is running or not.
import { openSender } from './src/index.js'

const sender = await openSender({ name: 'demo.node', to: 'demo.stockroom' })
const id = await sender.enqueue('stock.add', { part: 'bolt', n: 5 })
try {
  const { status, code, body } = await sender.result(id, { signal: AbortSignal.timeout(3000) })
  console.log(status, code ?? body)
} catch (error) {
  if (!(error instanceof DOMException && error.name === 'TimeoutError')) throw error
  console.log('pending: the stockroom will do it when it next starts')
} finally {
  await sender.close()
}
