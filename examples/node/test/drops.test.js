// How much work drop files take, and what is left of them when that work is cut short.
import assert from 'node:assert/strict'
import { appendFileSync, copyFileSync, cpSync, existsSync, readdirSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { Drops } from '../src/drops.js'
import { draft } from '../src/operation.js'
import { Outbox } from '../src/outbox.js'
import { watchDisk } from './disk.js'
import { Scene, until } from './support.js'

const KIB = 1 << 10

const numbered = (count) => Array.from({ length: count }, (_, index) => `op${index}`)
const idsOf = (ops) => ops.map(({ id }) => id)
const setAside = (path) => renameSync(path, path.replace(/ops$/, 'bad'))
const enqueueAll = (sender, ids, bytes = 0) => Promise.all(ids.map((id) => sender.enqueue('add', new Uint8Array(bytes), { id })))

/** One launch of an app that enqueues and closes. */
async function leave(scene, ids, bytes) {
  const sender = await scene.open()
  await enqueueAll(sender, ids, bytes)
  await sender.close()
}

/** One launch without a courier, so that nothing happens unless the task asks for it. */
async function withDrops(scene, task) {
  const outbox = await Outbox.open(scene.outbox, 'clip', scene.to)
  const drops = new Drops(outbox, scene.endpoint)
  const cancel = (id) => drops.cancel(outbox.state.entries.get(id))
  const drop = async (ids, bytes = 0) => {
    await Promise.all(ids.map((id) => outbox.enqueue(draft('add', new Uint8Array(bytes), { id }))))
    await drops.publish()
  }
  try {
    await task({ drops, cancel, drop })
  } finally {
    await outbox.close()
  }
}

/** Leaves a file for each ID. */
function leaveEach(scene, ids, bytes) {
  return withDrops(scene, async ({ drop }) => {
    for (const id of ids) await drop([id], bytes)
  })
}

/** Cuts the task short at each of its steps in turn, from the same files, and runs the check after each. */
async function atEachStep(t, scene, task, check) {
  const saved = new Scene(t).root
  cpSync(scene.root, saved, { recursive: true })
  const disk = watchDisk(t, scene.drop)
  for (let step = 0, finished = false; !finished; step++) {
    rmSync(scene.root, { recursive: true })
    cpSync(saved, scene.root, { recursive: true })
    disk.steps = []
    disk.failAt = step
    try {
      await withDrops(scene, task)
      finished = true
    } catch (error) {
      assert.equal(error.message, 'cut short')
    }
    disk.failAt = Infinity
    await check(disk)
  }
}

function assertHeld(scene, ids) {
  assert.deepEqual(new Set(idsOf(scene.dropped())), new Set(ids))
}

function assertCancelled(scene, id) {
  const copies = scene.dropped().filter((op) => op.id === id)
  assert.deepEqual(new Set(copies.map(({ cancel }) => cancel)), new Set([true]))
}

test('cancelling a whole backlog costs a small piece for each operation (D5)', async (t) => {
  const scene = new Scene(t)
  const ids = numbered(300)
  await leave(scene, ids, KIB)
  const before = scene.dropped()
  const disk = watchDisk(t, scene.drop)
  await withDrops(scene, async ({ cancel }) => {
    for (const id of ids) await cancel(id)
  })
  assert.deepEqual(scene.dropped(), before.map((op) => ({ ...op, cancel: true })))
  assert.equal(disk.listings, 1)
  assert.ok(disk.bytesWritten < ids.length * 20 * KIB, `${disk.bytesWritten} bytes written`)
  assert.ok(disk.bytesRead < ids.length * 20 * KIB, `${disk.bytesRead} bytes read`)
  assert.ok(scene.dropFiles().length < 40)
})

test('a cancellation replaces only its own file, with about 16 pieces that are durable first (D5)', async (t) => {
  const scene = new Scene(t)
  await leave(scene, ['first'])
  await leave(scene, numbered(100), 10 * KIB)
  await leave(scene, ['last'])
  const [first, , last] = scene.dropFiles()
  const disk = watchDisk(t, scene.drop)
  await withDrops(scene, ({ cancel }) => cancel('op50'))
  assert.deepEqual(disk.steps, [...Array(17).fill('publish'), 'sync', 'delete', 'sync'])
  assert.ok(existsSync(first) && existsSync(last))
})

test('wherever a cancellation is cut short, no work is lost and later ones reach every copy (D5)', async (t) => {
  const scene = new Scene(t)
  const ids = numbered(6)
  await leave(scene, ids, 7 * KIB)
  await atEachStep(t, scene, ({ cancel }) => cancel('op2'), async (disk) => {
    assertHeld(scene, ids)
    const sender = await scene.open()
    disk.steps = []
    await sender.cancel('op2')
    assertCancelled(scene, 'op2')
    assert.equal(disk.steps.at(-1), 'sync')
    await sender.close()
    assertHeld(scene, ids)
  })
})

test('a cancellation finds an old file behind the pieces that overlap it (D5)', async (t) => {
  const scene = new Scene(t)
  await leave(scene, numbered(6), 7 * KIB)
  const disk = watchDisk(t, scene.drop)
  disk.failAt = 4
  await assert.rejects(withDrops(scene, ({ cancel }) => cancel('op0')), /cut short/)
  assert.equal(scene.dropped().length, 12)
  disk.failAt = Infinity
  await withDrops(scene, ({ cancel }) => cancel('op5'))
  assertCancelled(scene, 'op5')
})

test('a cancellation reaches a file that the outbox has forgotten, and keeps the rest of it (D5)', async (t) => {
  const scene = new Scene(t)
  const backup = join(scene.root, 'backup')
  await withDrops(scene, async ({ drop }) => {
    const disk = watchDisk(t, scene.drop)
    disk.failAt = 0
    await assert.rejects(drop(['a']), /cut short/)
    disk.failAt = Infinity
    copyFileSync(scene.journal, backup)
    await drop(['b'])
  })
  copyFileSync(backup, scene.journal)
  await withDrops(scene, ({ cancel }) => cancel('a'))
  assertCancelled(scene, 'a')
  assertHeld(scene, ['a', 'b'])
})

test('a cancellation passes over files that are finished or damaged (D3, D8)', async (t) => {
  const scene = new Scene(t)
  await leaveEach(scene, ['a', 'b', 'c'])
  const [finished, damaged] = scene.dropFiles()
  appendFileSync(damaged, 'x')
  await withDrops(scene, async ({ cancel }) => {
    await cancel('c')
    rmSync(finished)
    await cancel('a')
    await cancel('b')
  })
  assert.deepEqual(idsOf(scene.dropped()), ['b', 'c'])
  assert.ok(existsSync(damaged))
})

test('many short launches leave few files (D3)', async (t) => {
  const scene = new Scene(t)
  const ids = numbered(35)
  const counts = []
  for (const id of ids) {
    await leave(scene, [id])
    counts.push(scene.dropFiles().length)
  }
  assert.equal(Math.max(...counts), 16)
  assert.deepEqual(idsOf(scene.dropped()), ids)
})

test('a merge leaves a large file alone, and does not bring back a finished one (D3)', async (t) => {
  const scene = new Scene(t)
  await leave(scene, ['large'], 1024 * KIB)
  await leaveEach(scene, numbered(17))
  const [large, ...rest] = scene.dropFiles()
  assert.equal(rest.length, 1)
  assert.ok(statSync(large).size > 1024 * KIB)

  await withDrops(scene, async ({ drop }) => {
    for (const id of numbered(15)) await drop([`more-${id}`])
    for (const path of scene.dropFiles().slice(0, 3)) rmSync(path)
    await drop(['last'])
  })
  assert.equal(scene.dropped().length, 15)
})

test('new work does not merge the pieces of a cancellation', async (t) => {
  const scene = new Scene(t)
  await withDrops(scene, async ({ drop, cancel }) => {
    await drop(numbered(20), 10 * KIB)
    await cancel('op0')
    await cancel('op19')
    await drop(['last'])
  })
  assert.equal(scene.dropFiles().length, 21)
})

test('a merge keeps a file that comes out the same as before (D3)', async (t) => {
  const scene = new Scene(t)
  await leaveEach(scene, numbered(11))
  await leaveEach(scene, ['a', 'b', 'c', 'd', 'e'], 900 * KIB)
  await leave(scene, ['large'], 4000 * KIB)
  assert.equal(scene.dropFiles().length, 3)
  assertHeld(scene, [...numbered(11), 'a', 'b', 'c', 'd', 'e', 'large'])
})

test('wherever a merge is cut short, no work is lost and no file repeats an operation (D2, D3)', async (t) => {
  const scene = new Scene(t)
  const ids = numbered(16)
  await leaveEach(scene, ids)
  await atEachStep(t, scene, ({ drop }) => drop(['new']), async () => {
    assertHeld(scene, scene.dropped().some(({ id }) => id === 'new') ? [...ids, 'new'] : ids)
    await withDrops(scene, async ({ drop, cancel }) => {
      await drop(['newer'])
      await cancel('op7')
    })
    assertHeld(scene, [...ids, 'new', 'newer'])
    assertCancelled(scene, 'op7')
    for (const path of scene.dropFiles()) {
      const held = idsOf(scene.dropped([path]))
      assert.equal(new Set(held).size, held.length)
    }
  })
})

test('wherever deleting the files is cut short, their work is dropped again (D4)', async (t) => {
  const scene = new Scene(t)
  await leaveEach(scene, ['a', 'b'])
  await atEachStep(t, scene, ({ drops }) => drops.withdraw(), async () => {
    await leave(scene, [])
    assertHeld(scene, ['a', 'b'])
  })
})

test('a file that is set aside just after the listing is deleted too (D4)', async (t) => {
  const scene = new Scene(t)
  await leave(scene, ['a'])
  const disk = watchDisk(t, scene.drop)
  disk.afterListing = () => scene.dropFiles().forEach(setAside)
  await withDrops(scene, ({ drops }) => drops.withdraw())
  assert.deepEqual(readdirSync(scene.drop), [])
})

test('each connection lists the folder once, however many answers it brings (D4)', async (t) => {
  const scene = new Scene(t)
  await leave(scene, ['a'])
  await scene.listen()
  const disk = watchDisk(t, scene.drop)
  const sender = await scene.open()
  for (const id of numbered(10)) await sender.result(await sender.enqueue('add', null, { id }))
  assert.equal(disk.listings, 2) // one is the search at the start

  const address = join(scene.endpoint, 'address')
  renameSync(address, `${address}.hidden`)
  scene.sockets[0].destroy()
  await until(() => !sender.status().connected)
  await enqueueAll(sender, ['b'])
  await until(() => scene.dropFiles().length > 0)
  renameSync(`${address}.hidden`, address)
  await sender.result('b')
  assert.deepEqual(scene.dropFiles(), [])
})

test('the more names the folder has, the less often it is searched for .bad files (D3)', async (t) => {
  const scene = new Scene(t)
  await leave(scene, ['a'])
  const disk = watchDisk(t, scene.drop)
  let now = 0
  t.mock.method(performance, 'now', () => now)
  const listingsInAMinute = async () => {
    disk.listings = 0
    await withDrops(scene, async ({ drops }) => {
      for (now = 0; now < 60_000; now += 1000) await drops.publish()
    })
    return disk.listings
  }
  assert.equal(await listingsInAMinute(), 60)
  for (const name of numbered(999)) writeFileSync(join(scene.drop, name), '')
  assert.equal(await listingsInAMinute(), 3)
})

test('a crowded folder is still searched at the start and at close (D3)', async (t) => {
  const scene = new Scene(t)
  await leave(scene, ['a'])
  for (const name of numbered(3000)) writeFileSync(join(scene.drop, name), '')
  scene.dropFiles().forEach(setAside)
  const sender = await scene.open()
  await until(() => scene.dropFiles().length > 0)
  scene.dropFiles().forEach(setAside)
  await sender.close()
  assertHeld(scene, ['a'])
  assert.ok(!readdirSync(scene.drop).some((name) => name.endsWith('.bad')))
})
