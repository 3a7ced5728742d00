"use strict";
// The view lives in the address, after the #. Controls write to it, and `show` draws the page from it alone.
const $ = (id) => document.getElementById(id);
const { shared, groups, comparisons } = JSON.parse($("data").textContent);
const PAGE = 10;
const GROUP_KEYS = ["experiment", "model", "dataset", "shots", "seed"];
const RIGHT = 50; // the least score that counts as right
const view = () => new URLSearchParams(location.hash.slice(1));

function address(changes) {
  const next = view();
  for (const [key, value] of Object.entries(changes)) {
    if (value) next.set(key, value);
    else next.delete(key);
  }
  return "#" + next;
}

function go(changes, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", address(changes));
  show();
}

// Text goes in as text nodes only, so nothing in a question or an answer is ever markup.
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter((child) => child !== null));
  return element;
}

// Fills a control, and returns the address's value for it, or else the fallback.
function offer(id, values, fallback = values[0]) {
  const options = [...new Set(values)];
  const chosen = options.includes(view().get(id)) ? view().get(id) : fallback;
  $(id).replaceChildren(...options.map((value) => new Option(value || "any", value, false, value === chosen)));
  return chosen;
}

function showComparison() {
  const rows = comparisons[offer("within", Object.keys(comparisons))];
  const first = offer("first", rows.map((row) => row[0]));
  const ofFirst = rows.filter((row) => row[0] === first);
  const second = offer("second", ofFirst.map((row) => row[1]));
  const lines = ofFirst.filter((row) => row[1] === second).map(([, , dataset, ...numbers]) =>
    make("tr", "", make("th", "label row", dataset), ...numbers.map((text) => make("td", "", String(text)))));
  $("differences").replaceChildren(...lines);
}

function picture(number, alt) {
  if (number === null) return null;
  return Object.assign(make("img"), { alt, src: "data:image/webp;base64," + shared[number] });
}

function chosenGroup() {
  let left = groups;
  for (const key of GROUP_KEYS) {
    const values = left.map((group) => String(group[key]));
    const chosen = offer(key, values, key === "shots" ? values.at(-1) : values[0]);
    left = left.filter((group) => String(group[key]) === chosen);
  }
  return left[0];
}

function showRun([prediction, score, prompt, demonstrations], method) {
  const figures = demonstrations.map((number, place) => {
    const [image, question, answer] = shared[number];
    const caption = make("figcaption", "", question + " ", make("b", "", answer));
    return make("figure", "", picture(image, `The picture of demonstration ${place + 1}, answered ${answer}`), caption);
  });
  const badge = score === null ? null : make("span", score >= RIGHT ? "score good" : "score", "score " + score);
  const exact = shared[prompt] ? make("details", "", make("summary", "", "Exact prompt"), make("pre", "", shared[prompt])) : null;
  const answer = make("p", "", make("b", "", method + ": "), prediction || "(empty)", badge);
  return make("div", "run", answer, make("div", "demos", ...figures), exact);
}

function showQuery(query, group) {
  const place = Object.fromEntries(GROUP_KEYS.map((key) => [key, String(group[key])]));
  const link = Object.assign(make("a", "", "Query " + query.id), { href: address({ ...place, query: query.id, at: "browser" }) });
  const about = [
    picture(query.picture, `The picture of query ${query.id}`),
    make("p", "", make("b", "", shared[query.question])),
    make("p", "note", shared[query.about]),
    make("p", "", "Expected: " + (shared[query.answers] || "unknown")),
    make("p", "note", link),
  ];
  const runs = query.runs.map((run, index) => showRun(run, group.methods[index]));
  return Object.assign(make("article", "", make("div", "", ...about), make("div", "", ...runs)), { tabIndex: -1 });
}

function showQueries() {
  const group = chosenGroup();
  const [right, wrong] = ["right", "wrong"].map((id) => group.methods.indexOf(offer(id, ["", ...group.methods])));
  const typed = view().get("search") ?? "";
  if ($("search").value !== typed) $("search").value = typed;
  $("disagree").checked = view().has("disagree");
  const only = view().get("query");

  function matches(query) {
    if (only !== null) return query.id === only;
    const predictions = query.runs.map((run) => run[0].toLowerCase().replaceAll(".", "").trim());
    const texts = [query.id, shared[query.question], shared[query.answers], shared[query.about], ...query.runs.map((run) => run[0])];
    return texts.join("\n").toLowerCase().includes(typed.trim().toLowerCase())
      && (!$("disagree").checked || new Set(predictions).size > 1)
      && (right < 0 || query.runs[right][1] >= RIGHT)
      && (wrong < 0 || query.runs[wrong][1] < RIGHT);
  }

  const matching = group.queries.filter(matches);
  const limit = Number(view().get("limit")) || PAGE;
  const all = only === null ? "" : Object.assign(make("a", "", "Show all."), { href: address({ query: "" }) });
  $("count").replaceChildren(`${matching.length} of ${group.queries.length} in a random sample of the queries. `, all);
  $("queries").replaceChildren(...matching.slice(0, limit).map((query) => showQuery(query, group)));
  $("more").hidden = matching.length <= limit;
}

function show() {
  if (Object.keys(comparisons).length) showComparison();
  if (groups.length) showQueries();
  for (const sheet of document.querySelectorAll("details[id]")) sheet.open = openSheets().includes(sheet.id);
  for (const link of document.querySelectorAll("nav a")) link.href = address({ at: link.dataset.at });
}

function openSheets() {
  return (view().get("open") ?? "").split(" ").filter(Boolean);
}

function arrive() {
  show();
  const section = $(view().get("at") ?? "");
  section?.scrollIntoView();
  section?.focus({ preventScroll: true });
}

for (const link of document.querySelectorAll("nav a")) link.dataset.at = new URLSearchParams(link.hash.slice(1)).get("at");

for (const form of document.querySelectorAll("form")) {
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target }) => {
    const at = form.closest("section").id;
    const value = target.type === "checkbox" ? (target.checked ? "yes" : "") : target.value;
    const anew = at === "browser" ? { query: "", limit: "" } : {};
    // A word that is typed is one step for Back, not one for each letter.
    go({ ...anew, [target.id]: value, at }, { replace: target.id === "search" && view().has("search") });
  });
}

for (const sheet of document.querySelectorAll("details[id]")) {
  sheet.addEventListener("toggle", () => {
    if (sheet.open === openSheets().includes(sheet.id)) return;
    const others = openSheets().filter((id) => id !== sheet.id);
    go({ open: [...others, ...(sheet.open ? [sheet.id] : [])].join(" "), at: sheet.closest("section").id }, { replace: true });
  });
}

$("more").addEventListener("click", () => {
  const shown = $("queries").children.length;
  go({ limit: shown + PAGE, at: "browser" }, { replace: true });
  $("queries").children[shown].focus();
});

addEventListener("hashchange", arrive);
addEventListener("pageshow", show); // after the browser has put back what the controls held
arrive();
