// Counts what the sender does in its drop folder, and can stop it there. The files are real.
import fs from 'node:fs/promises'
import { syncBuiltinESMExports } from 'node:module'

/**
 * `steps` names each change and each sync of the folder. From step number `failAt` on, all of them fail, as if the
 * process had died. `afterListing` runs between a listing and its use.
 */
export function watchDisk(t, folder) {
  const disk = { listings: 0, bytesRead: 0, bytesWritten: 0, steps: [], failAt: Infinity, afterListing() {} }
  const step = (name) => {
    if (disk.steps.length >= disk.failAt) throw new Error('cut short')
    disk.steps.push(name)
  }
  const watchers = {
    async readdir(call) {
      disk.listings++
      const names = await call()
      disk.afterListing()
      return names
    },
    async readFile(call) {
      const data = await call()
      disk.bytesRead += data.length
      return data
    },
    async rename(call, path) {
      step('publish')
      disk.bytesWritten += (await fs.stat(path)).size
      return call()
    },
    async unlink(call) {
      step('delete')
      return call()
    },
    async open(call, path) {
      if (path === folder) step('sync')
      return call()
    }
  }
  const originals = { ...fs }
  for (const [name, watcher] of Object.entries(watchers)) {
    fs[name] = (path, ...rest) => {
      const call = () => originals[name](path, ...rest)
      return String(path).startsWith(folder) ? watcher(call, path) : call()
    }
  }
  syncBuiltinESMExports()
  t.after(() => {
    for (const name of Object.keys(watchers)) fs[name] = originals[name]
    syncBuiltinESMExports()
  })
  return disk
}
