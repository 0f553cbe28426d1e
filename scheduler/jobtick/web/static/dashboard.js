// Keeps a page fresh and shows its times in the viewer's zone. Every page also works without this script.

const main = document.querySelector("main");
const outage = document.querySelector("#outage");
const live = document.querySelector("#live");
const DAYS = "Sun Mon Tue Wed Thu Fri Sat".split(" ");
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
const PATIENCE_MS = 20000;
// A page that refreshes seldom or slowly still learns of an outage within these two together.
const PROBE_EVERY_MS = 5000;
const PROBE_PATIENCE_MS = 4000;

// The address that signs in has set a cookie, so its token need not stay in view or in the history.
const here = new URL(location.href);
if (here.searchParams.has("token")) {
  here.searchParams.delete("token");
  history.replaceState(null, "", here);
}

let timer;
let loading = null; // the request under way
let stopped = false;
let updated = new Date();

function written(time, style) {
  const two = (number) => String(number).padStart(2, "0");
  const hour = `${two(time.getHours())}:${two(time.getMinutes())}`;
  const day = `${DAYS[time.getDay()]} ${two(time.getDate())} ${MONTHS[time.getMonth()]}`;
  if (style === "hour") return hour;
  if (style === "short") return `${day}, ${hour}${offsetIfRepeated(time)}`;
  return `${day} ${time.getFullYear()}, ${hour}:${two(time.getSeconds())}${offsetIfRepeated(time)}`;
}

// When clocks go back, only the offset tells a time from its twin.
function offsetIfRepeated(time) {
  const own = time.getTimezoneOffset();
  const offsetAt = (minutes) => new Date(time.getTime() + minutes * 60000).getTimezoneOffset();
  if (![-180, 180].map(offsetAt).some((other) => other !== own && offsetAt(other - own) === other)) return "";
  return ` ${own > 0 ? "-" : "+"}${new Date(Math.abs(own) * 60000).toISOString().slice(11, 16)}`;
}

function localise(root) {
  for (const element of root.querySelectorAll("[data-at]")) {
    element.textContent = written(new Date(element.dataset.at), element.dataset.style);
  }
  for (const element of root.querySelectorAll("[data-zone]")) {
    element[element.matches("input") ? "value" : "textContent"] = Intl.DateTimeFormat().resolvedOptions().timeZone;
  }
}

// Changes only what differs, so that focus, selection, scrolling and open sections survive a refresh.
function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (fresh.data.startsWith(old.data)) old.appendData(fresh.data.slice(old.length));
    else old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const unmatched = new Map();
  for (const node of old.childNodes) unmatched.get(identity(node))?.push(node) ?? unmatched.set(identity(node), [node]);
  const pairs = [...fresh.childNodes].map((node) => [unmatched.get(identity(node))?.shift(), node]);
  [...unmatched.values()].flat().forEach((node) => node.remove());
  let place = old.firstChild;
  for (const [kept, node] of pairs) {
    if (kept) patch(kept, node);
    if (kept === place) place = place.nextSibling;
    else old.insertBefore(kept ?? node, place);
  }
}

// A row or a control is only ever patched into the same one, so the focus cannot pass to its neighbour.
function identity(node) {
  return `${node.nodeName} ${node.dataset?.key ?? node.getAttribute?.("id") ?? ""}`;
}

function followOutput(change) {
  const before = document.querySelector("#output");
  const atEnd = !before || before.scrollHeight - before.scrollTop - before.clientHeight < 8;
  change();
  if (atEnd) showEndOfOutput();
}

function showEndOfOutput() {
  const output = document.querySelector("#output");
  if (output) output.scrollTop = output.scrollHeight;
}

function report(trouble, detail = "") {
  const text = trouble ? `${trouble}. What you see is from ${written(updated, "short")}. ` : "";
  // A screen reader announces each change.
  if (outage.textContent !== text + detail) {
    outage.replaceChildren();
    if (trouble) {
      const headline = Object.assign(document.createElement("strong"), { textContent: text });
      outage.appendChild(document.createElement("p")).append(headline, detail);
    }
  }
  document.body.classList.toggle("stale", Boolean(trouble));
  showLiveness();
}

function showLiveness() {
  if (!live) return;
  const down = outage.textContent || document.querySelector("#failure");
  live.hidden = !Number(main.dataset.refresh);
  live.textContent = stopped ? "Frozen" : down ? "Retrying" : "Live";
  live.classList.toggle("on", !stopped && !down);
}

async function refresh() {
  if (loading || stopped || document.hidden || !Number(main.dataset.refresh)) return;
  const request = (loading = new AbortController());
  const patience = setTimeout(() => request.abort(), PATIENCE_MS);
  const started = performance.now();
  try {
    // Not location.href, which fetch refuses if it holds a password.
    const address = location.origin + location.pathname + location.search;
    const response = await fetch(address, { signal: request.signal });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const fresh = page.querySelector("main[data-refresh]");
    const failure = page.querySelector("#failure");
    if (!fresh) {
      report("The dashboard does not answer", `Status ${response.status}.`);
    } else if (failure && !document.querySelector("#failure")) {
      report(failure.querySelector("h1").textContent, failure.querySelector("p").textContent);
    } else {
      localise(fresh);
      const focused = document.activeElement;
      followOutput(() => patch(main, fresh));
      if (focused?.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true }); // it has moved
      document.title = page.title;
      updated = new Date();
      report("");
    }
  } catch {
    if (!outage.textContent) report("The dashboard does not answer");
  }
  clearTimeout(patience);
  loading = null;
  plan(outage.textContent ? 0 : performance.now() - started);
}

async function probe() {
  const recent = Date.now() - updated < PROBE_EVERY_MS - 500;
  if (recent || stopped || document.hidden || !Number(main.dataset.refresh) || document.querySelector("#failure")) return;
  const since = updated;
  // A static file needs no Redis, so it tells a Redis that hangs from a dashboard that does.
  const [status, own] = await Promise.all([main.dataset.probe, main.dataset.asset].map(statusOf));
  if (updated !== since) return;
  if (status === 200) {
    if (outage.textContent) refresh();
  } else {
    const silent = !status && own === 200 ? "Redis does not answer" : "The dashboard does not answer";
    if (!outage.textContent) report(status === 503 ? "Redis is unreachable" : silent);
    loading?.abort();
  }
}

function statusOf(link) {
  const options = { cache: "no-store", signal: AbortSignal.timeout(PROBE_PATIENCE_MS) };
  return fetch(new URL(link, location.origin + location.pathname), options).then((reply) => reply.status, () => 0);
}

// A costly page, such as a search among a million ids, waits longer.
function plan(cost = 0) {
  clearTimeout(timer);
  timer = setTimeout(refresh, Math.max(main.dataset.refresh * 1000, Math.min(cost * 5, 30000)));
}

document.addEventListener("visibilitychange", refresh);

// The second half of a double click may land on the page that the first has brought.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form[method=post] button")) event.preventDefault();
});

// Back restores what was typed, over a list that was not searched for it.
addEventListener("pageshow", () => document.querySelector("form[role=search]")?.reset());

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, select") && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    search.focus();
  }
});

live?.addEventListener("click", () => {
  stopped = !stopped;
  showLiveness();
  refresh();
});

localise(document);
showEndOfOutput();
showLiveness();
plan();
setInterval(probe, PROBE_EVERY_MS);
