/**
 * Images that are attached but not sent. They stay in the browser until their message goes out,
 * so attaching takes no time and needs neither a session nor the server.
 */

import { api, query, request } from "../base/api.js";
import { keysFrom, recall, uniqueKey } from "../base/stored.js";

export const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MAX_BYTES = 20 * 2 ** 20;
// Another tab may hold a draft that storage had no room for.
const KEPT_UNUSED_MS = 24 * 3600_000;

/** What this tab has attached. It stands in where IndexedDB is full or off. */
const attached = new Map(/** @type {[string, Blob][]} */ ([]));

/**
 * @template Value
 * @param {IDBRequest<Value>} pending
 * @returns {Promise<Value>}
 */
const resultOf = (pending) =>
  new Promise((resolve, reject) => {
    pending.onsuccess = () => resolve(pending.result);
    pending.onerror = () => reject(pending.error);
  });

/** @type {Promise<IDBDatabase> | undefined} */
let database;

/**
 * Gives undefined if IndexedDB refuses.
 * @template Value
 * @param {(store: IDBObjectStore) => IDBRequest<Value>} work
 */
async function inStore(work) {
  try {
    if (!database) {
      const opening = indexedDB.open(`chi:${location.pathname}`);
      opening.onupgradeneeded = () => opening.result.createObjectStore("images");
      database = resultOf(opening);
    }
    return await resultOf(
      work((await database).transaction("images", "readwrite").objectStore("images")),
    );
  } catch {
    return undefined;
  }
}

/**
 * @param {File} file
 * @returns {ImageRef}
 */
export function attach(file) {
  if (!IMAGE_TYPES.includes(file.type)) {
    throw new Error(
      `can't attach ${file.name}: it isn't a PNG, JPEG, GIF or WebP image. Name other files with @`,
    );
  }
  if (file.size > MAX_BYTES) throw new Error(`can't attach ${file.name}: it is over 20 MiB`);
  const key = uniqueKey();
  attached.set(key, file);
  // Store the bytes, since a stored File may only point at the disk.
  file.arrayBuffer().then((bytes) => inStore((store) => store.put(new Blob([bytes]), key)));
  return { file: key, name: file.name, local: true };
}

/**
 * @param {string} session
 * @param {ImageRef} image
 * @returns {Promise<Blob>}
 */
export async function contentOf(session, { file, name, local }) {
  if (!local) {
    const path = `sessions/${session}/images/${encodeURIComponent(file.replace("images/", ""))}`;
    return (await request("GET", path)).blob();
  }
  const content = attached.get(file) ?? (await inStore((store) => store.get(file)));
  if (!content) throw new Error(`the browser no longer has ${name}; attach it again`);
  return content;
}

/**
 * Uploads the images, and returns the session's references. A repeated image is stored once.
 * @param {string} session
 * @param {ImageRef[]} images
 * @returns {Promise<ImageRef[]>}
 */
export function upload(session, images) {
  const uploadOne = async (/** @type {ImageRef} */ image) =>
    api(
      "POST",
      `sessions/${session}/images${query({ name: image.name })}`,
      await contentOf(session, image),
    );
  return Promise.all(images.map((image) => (image.local ? uploadOne(image) : image)));
}

export async function removeUnusedImages() {
  const messages = [...keysFrom("draft:"), ...keysFrom("outbox:")];
  const images = messages.flatMap(
    (key) => recall(key, { images: /** @type {ImageRef[]} */ ([]) }).images,
  );
  const used = new Set(images.map((image) => image.file));
  for (const key of ((await inStore((store) => store.getAllKeys())) ?? []).map(String)) {
    const isOld = Date.now() - Number.parseInt(key, 10) > KEPT_UNUSED_MS;
    if (isOld && !used.has(key)) await inStore((store) => store.delete(key));
  }
}
