/** A session's images. They need the token, so they are fetched and shown as blobs. */

import { dialog } from "../base/dialogs.js";
import { h } from "../base/dom.js";
import { contentOf } from "../composing/attachments.js";

/** @type {Map<string, Promise<string>>} */
const addresses = new Map();

/**
 * @param {string} id
 * @param {ImageRef} image
 */
export function picture(id, image) {
  const name = image.name || "image";
  const path = `${id}/${image.file}`;
  const address = addresses.get(path) ?? contentOf(id, image).then(URL.createObjectURL);
  addresses.set(path, address);
  const element = h("img", { alt: name });
  address.then(
    (src) => element.setAttribute("src", src),
    () => addresses.delete(path),
  );
  const onclick = () => dialog(name, h("img", { src: element.src, alt: name }), "wide");
  return h("button.picture", { type: "button", onclick, title: `Enlarge ${name}` }, element);
}

/**
 * @param {string} id
 * @param {ImageRef[]} images
 */
export const pictures = (id, images) =>
  images.length > 0 &&
  h(
    "div.thumbnails",
    {},
    images.map((image) => picture(id, image)),
  );
