// The sender against the Go commands: the demo's receiver, and the conformance suite.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { after, test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { Scene, adapter, build, run, seeded, until } from './support.js'

const STOCKROOM = 'demo.stockroom'
const LIMIT = { timeout: 600_000 }

const bin = mkdtempSync(join(tmpdir(), 'hn-bin-'))
after(() => rmSync(bin, { recursive: true }))
const demo = await build('handoff-demo', bin)
const suite = await build('handoff-conformance', bin)

const bolts = (n) => ({ part: 'bolt', n })

test('the stockroom accepts, rejects, and compares versions', LIMIT, async (t) => {
  const scene = new Scene(t, STOCKROOM)
  scene.spawn(demo, 'receiver')
  const sender = await scene.open()
  const ask = async (...args) => sender.result(await sender.enqueue(...args))

  assert.deepEqual((await ask('stock.add', bolts(5))).body, { count: 5 })
  assert.deepEqual((await ask('stock.take', bolts(2))).body, { count: 3 })
  assert.equal((await ask('stock.take', bolts(4))).status, 'rejected')
  assert.equal((await ask('stock.melt', bolts(1))).code, 'unknown-kind')
  assert.equal((await ask('stock.add', 'bolt')).code, 'bad-payload')
  assert.equal((await ask('stock.add', bolts(1), { deadline: new Date(1) })).code, 'deadline-passed')

  const { version } = await ask('stock.set', bolts(10), { resource: 'bolt' })
  const late = await ask('stock.set', bolts(20), { resource: 'bolt', ifVersion: 0 })
  assert.deepEqual([late.code, late.version], ['precondition-failed', version])
  assert.deepEqual((await ask('stock.set', bolts(30), { resource: 'bolt', ifVersion: version })).body, { count: 30 })
})

test('the stockroom does dropped work while the sender is closed, and only once (D1, D5)', LIMIT, async (t) => {
  const scene = new Scene(t, STOCKROOM)
  const first = await scene.open()
  const ids = await Promise.all([1, 10, 100].map((n) => first.enqueue('stock.add', bolts(n))))
  await first.close()
  const second = await scene.open()
  await second.cancel(ids[1])
  await second.close()

  scene.spawn(demo, 'receiver')
  const other = await scene.open({ name: 'other' })
  await until(async () => (await other.result(await other.enqueue('stock.add', bolts(1000)))).body.count % 1000 === 101)

  const third = await scene.open()
  const results = await Promise.all(ids.map((id) => third.result(id)))
  assert.deepEqual(results.map(({ code, body }) => code ?? body.count % 1000), [1, 'cancelled', 101])
})

test('with both sides killed at random, each operation runs once and in order', LIMIT, async (t) => {
  const scene = new Scene(t, STOCKROOM)
  const random = seeded(t)
  const script = `
    const { openSender } = await import(${JSON.stringify(new URL('../src/index.js', import.meta.url))})
    const sender = await openSender({ name: 'clip', to: '${STOCKROOM}' })
    for (;;) console.log(await sender.enqueue('stock.add', { part: 'bolt', n: 1 }))`
  let confirmed = ''
  for (let round = 0; round < 8; round++) {
    const sides = [scene.spawn(process.execPath, '--input-type=module', '-e', script), scene.spawn(demo, 'receiver')]
    await once(sides[0].child.stdout.on('data', (text) => (confirmed += text)), 'data')
    for (const side of random(2) ? sides : sides.toReversed()) {
      await sleep(random(200))
      await side.kill()
    }
  }

  scene.spawn(demo, 'receiver')
  const sender = await scene.open()
  await until(() => sender.status().pending === 0)
  const operations = sender.list()
  assert.deepEqual(operations.map(({ body }) => body?.count), operations.map((_, index) => index + 1))
  assert.deepEqual(confirmed.trim().split('\n').filter((id) => !sender.peek(id)), [])
  assert.equal(sender.status().losses, 0)
})

test('the example runs', LIMIT, async (t) => {
  const scene = new Scene(t, STOCKROOM)
  scene.spawn(demo, 'receiver')
  const example = join(import.meta.dirname, '../example.js')
  await until(async () => {
    const { stdout } = await run(process.execPath, [example], { env: { ...process.env, HANDOFF_DIR: scene.root } })
    return stdout.startsWith('accepted { count: ')
  })
})

test('the conformance suite passes it as a sender with an outbox', LIMIT, async (t) => {
  // One case starts Node many times over, which on a loaded machine outlasts the default minute.
  const args = ['sender', '-require', 'outbox,cancel', '-timeout', '4m', '--', process.execPath, adapter]
  const { stdout } = await run(suite, args, { maxBuffer: 64 << 20 }).catch((error) => assert.fail(error.stdout + error.stderr))
  t.diagnostic(stdout.trim().split('\n').at(-1))
})
