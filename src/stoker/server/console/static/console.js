// Keeps a page up to date in place. Everything works without this, but for that and the time zone.
"use strict";

const LOOK_EVERY = 1000;
const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
document.cookie = `zone=${zone}; path=/console; samesite=lax; max-age=31536000`;

// Nodes are changed and not replaced, so scroll, focus and typed text stay.
function patch(shown, wanted) {
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.nodeValue !== wanted.nodeValue) shown.nodeValue = wanted.nodeValue;
    return;
  }
  for (const { name } of [...shown.attributes]) {
    if (!wanted.hasAttribute(name) && name !== "open") shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  let next = shown.firstChild;
  for (const child of [...wanted.childNodes]) {
    let match = next;
    while (match && !isAlike(match, child)) match = child.tagName ? match.nextSibling : null;
    if (!match) {
      shown.insertBefore(child, next);
      continue;
    }
    while (next !== match) next = removed(next);
    patch(match, child);
    next = match.nextSibling;
  }
  while (next) next = removed(next);
}

function isAlike(one, other) {
  return one.nodeName === other.nodeName && one.id === other.id;
}

function removed(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

async function follow(tag) {
  const offline = document.getElementById("offline");
  try {
    if (!document.hidden) {
      const reply = await fetch(location.href, { headers: { "If-None-Match": tag } });
      if (reply.redirected || reply.status === 404) return location.reload();
      offline.hidden = reply.ok || reply.status === 304;
      if (reply.ok) {
        const page = new DOMParser().parseFromString(await reply.text(), "text/html");
        patch(document.querySelector("main"), page.querySelector("main"));
        tag = reply.headers.get("ETag");
      }
    }
  } catch {
    offline.hidden = false;
  }
  setTimeout(follow, LOOK_EVERY, tag);
}

if (document.querySelector("main[data-live]")) follow("");

// A plan takes a moment to make.
addEventListener("beforeunload", () => document.body.classList.add("loading"));
addEventListener("pageshow", () => document.body.classList.remove("loading"));
