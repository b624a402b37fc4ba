// Private, durable files and folders (E5).
import { constants } from 'node:fs'
import { mkdir, open, rm } from 'node:fs/promises'
import { dirname, toNamespacedPath } from 'node:path'
import { hasCode } from './errors.js'

export const FILE_MODE = 0o600

const IS_WINDOWS = process.platform === 'win32'

// Windows syncs only a folder that is open for writing. Appending is the least that Node can ask for, and on a folder it
// is the right to add folders.
const SYNC_FLAGS = IS_WINDOWS ? constants.O_WRONLY | constants.O_APPEND : constants.O_RDONLY

// The codes by which a file system says that it does not sync folders. On Windows, EISDIR is Node's name for "incorrect
// function", and EPERM also comes from a parent such as C:\, which an ordinary user cannot open for writing.
const CANNOT_SYNC = ['EINVAL', 'ENOTSUP', 'ENOSYS', ...(IS_WINDOWS ? ['EISDIR', 'EPERM'] : [])]

/**
 * Makes a folder's entries durable, where the system offers a way.
 * @param {string} path
 */
export async function syncFolder(path) {
  let folder
  try {
    folder = await open(path, SYNC_FLAGS)
    await folder.sync()
  } catch (error) {
    if (!hasCode(error, ...CANNOT_SYNC)) throw error
  } finally {
    await folder?.close()
  }
}

/** @param {string} path an absolute path */
export async function makeFolder(path) {
  const first = await mkdir(path, { recursive: true, mode: 0o700 })
  if (first === undefined) return
  // On Windows, mkdir may return its path with the prefix \\?\, so both are measured in that form.
  const shortest = toNamespacedPath(first).length
  for (let made = path; toNamespacedPath(made).length >= shortest; made = dirname(made)) await syncFolder(dirname(made))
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
