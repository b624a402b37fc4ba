// Private, durable files and folders (E5).
import { mkdir, open, rm } from 'node:fs/promises'
import { dirname } from 'node:path'

export const FILE_MODE = 0o600

/**
 * Makes a folder's entries durable. Node has no way to do that on Windows.
 * @param {string} path
 */
export async function syncFolder(path) {
  if (process.platform === 'win32') return
  const folder = await open(path, 'r')
  try {
    await folder.sync()
  } finally {
    await folder.close()
  }
}

/** @param {string} path an absolute path */
export async function makeFolder(path) {
  const first = await mkdir(path, { recursive: true, mode: 0o700 })
  if (first === undefined) return
  for (let made = path; made.length >= first.length; made = dirname(made)) await syncFolder(dirname(made))
}

/**
 * Writes and syncs a temporary file, for the caller to rename. A failure leaves no file.
 * @param {string} path
 * @param {Iterable<Uint8Array>} parts
 */
export async function writeTemporary(path, parts) {
  await rm(path, { force: true })
  const file = await open(path, 'wx', FILE_MODE)
  try {
    for (const part of parts) await file.writeFile(part)
    await file.sync()
  } catch (error) {
    await rm(path, { force: true })
    throw error
  } finally {
    await file.close()
  }
}
