/** A session's images. They need the token, so they are fetched and shown as blobs. */

import { request } from "../base/api.js";
import { dialog } from "../base/dialogs.js";
import { h } from "../base/dom.js";

/** @type {Map<string, Promise<string>>} */
const addresses = new Map();

/**
 * @param {string} id
 * @param {ImageRef} image
 */
export function picture(id, { file, name = "image" }) {
  const path = `sessions/${id}/images/${encodeURIComponent(file.replace("images/", ""))}`;
  const address =
    addresses.get(path) ??
    request("GET", path).then(async (response) => URL.createObjectURL(await response.blob()));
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
