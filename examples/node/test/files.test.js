import assert from 'node:assert/strict'
import { statSync } from 'node:fs'
import { open } from 'node:fs/promises'
import { join } from 'node:path'
import { test } from 'node:test'
import { makeFolder, syncFolder } from '../src/files.js'
import { Scene } from './support.js'

/** The prototype of Node's file handles, which it does not export. */
async function handlePrototype() {
  const file = await open(new URL(import.meta.url))
  await file.close()
  return Object.getPrototypeOf(file)
}

/** Returns a list that gains the inode of whatever the system agrees to sync. */
async function recordSyncs(t) {
  const prototype = await handlePrototype()
  const { sync } = prototype
  const synced = []
  t.mock.method(prototype, 'sync', async function () {
    await sync.call(this)
    const { ino } = await this.stat({ bigint: true })
    synced.push(ino)
  })
  return synced
}

async function failSyncs(t, code) {
  t.mock.method(await handlePrototype(), 'sync', () => Promise.reject(Object.assign(new Error(code), { code })))
}

const inode = (path) => statSync(path, { bigint: true }).ino

test('the parent of each new folder is synced, and no other folder', async (t) => {
  const { root } = new Scene(t)
  const synced = await recordSyncs(t)
  await makeFolder(join(root, 'a', 'b', 'c'))
  await makeFolder(join(root, 'a', 'b', 'c'))
  assert.deepEqual(synced, [join(root, 'a', 'b'), join(root, 'a'), root].map(inode))
})

const refusals = process.platform === 'win32' ? ['EINVAL', 'ENOTSUP', 'EISDIR', 'EPERM'] : ['EINVAL', 'ENOTSUP']
for (const code of refusals) {
  test(`a file system that answers a folder's sync with ${code} can be used`, async (t) => {
    const { root } = new Scene(t)
    await failSyncs(t, code)
    await assert.doesNotReject(makeFolder(join(root, 'a')))
  })
}

test('any other failure to sync a folder is reported', async (t) => {
  const { root } = new Scene(t)
  await assert.rejects(syncFolder(join(root, 'missing')), { code: 'ENOENT' })
  await failSyncs(t, 'EIO')
  await assert.rejects(syncFolder(root), { code: 'EIO' })
})
