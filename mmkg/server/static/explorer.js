// Labels only ever enter the page as text nodes.
const $ = (selector) => document.querySelector(selector);
const [view, status, search, matches, creator] = ["#view", "#status", "#search input", "#matches", "#new"].map($);
const about = await api("model");

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), typeof properties === "string" ? { className: properties } : properties);
  element.append(...children.flat(2).filter(Boolean));
  return element;
}

async function api(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, body && post);
  if (response.status === 413) throw new Error("That is too large to send. Try a smaller picture.");
  if (!response.ok) throw new Error((await response.json().catch(() => ({}))).detail ?? response.statusText);
  return response.json();
}

const query = (values) => new URLSearchParams(values).toString();
const address = (label) => `#${query({ entity: label })}`;
const link = (label, name) => make("a", { href: address(label) }, name || label);
const percent = (share) => `${Math.round(100 * share)}%`;
const soft = (text) => make("p", "soft", text);
const card = (title, ...content) => make("section", "card", make("h2", {}, title), content);
const list = (kind, items) => make("ul", kind, items.map((item) => make("li", {}, item)));
const thumbnail = (label, number = 0) => `thumbnail?${query({ label, number })}`;

function rate(share) {
  const bar = make("i", {});
  bar.style.setProperty("--share", percent(share));
  return make("span", "rate", bar, make("span", {}, percent(share)));
}

function tiles(rows) {
  return list("tiles", rows.map(({ entity, name, score }) => {
    const face = make("span", "face", [...(name || entity)][0].toUpperCase());
    if (about.views.includes("images")) {
      const picture = make("img", { src: thumbnail(entity), alt: "", className: "face", onload: () => face.replaceWith(picture) });
    }
    return make("a", { href: address(entity) }, face, name || entity, score !== undefined && make("span", "soft", score.toFixed(2)));
  }));
}

function evidence({ paths, paths_in_score: inScore, views, pictures }) {
  const parts = Object.entries(views).map(([name, part]) => `${name} ${part.toFixed(2)}`);
  return make("div", "evidence",
    soft(!paths.length ? "No path in the graph supports it." : inScore ? "Paths that add to the score, with their confidence:"
      : "Evidence in the graph, with its confidence. The score does not use it."),
    paths.map(({ path, confidence }) => make("div", "row", make("span", {}, path), rate(confidence))),
    soft(`Parts of the score: ${parts.join(", ")}`),
    pictures.map(({ entity, file, attention }) => soft(`Picture of ${entity}: ${file}, attention ${percent(attention)}`)));
}

function predictions(rows, label) {
  if (!rows.length) return soft("Nothing likely is missing.");
  return list("rows", rows.map((row) => {
    const relation = make("span", "relation", row.relation);
    const words = row.head === label ? [relation, " → ", link(row.tail, row.tail_name)] : [relation, " ← ", link(row.head, row.head_name)];
    const summary = make("summary", "row", make("span", {}, words, row.known && make("span", "soft", " (known)")),
      row.probability == null ? make("span", "rate", row.score.toFixed(2)) : rate(row.probability));
    return make("details", { open: row === rows.find((one) => one.evidence.paths.length) }, summary, evidence(row.evidence));
  }));
}

function facts({ entity, facts: rows, triples }) {
  const groups = Map.groupBy(rows, (row) => (row.head === entity ? `${row.relation} →` : `${row.relation} ←`));
  const others = (own) => own.map((row, place) => [place && ", ", row.head === entity ? link(row.tail, row.tail_name) : link(row.head, row.head_name)]);
  return card(`Known facts${triples > rows.length ? ` (${rows.length} of ${triples.toLocaleString()})` : ""}`,
    make("dl", {}, [...groups].map(([title, own]) => make("div", {}, make("dt", {}, title), make("dd", {}, others(own))))));
}

function asking(entity, fresh) {
  const choice = (label, options) => make("select", { ariaLabel: label }, options.map(([text, value]) => new Option(text, value)));
  const relation = choice("Relation", about.relations.map((name) => [name, name]));
  const side = choice("Side", [["find tails", "head"], ["find heads", "tail"]]);
  const answers = make("div", { id: "answers", ariaLive: "polite" });
  async function onsubmit(event) {
    event.preventDefault();
    const body = { ...(fresh ?? { [side.value]: entity }), relation: relation.value, top: 8, explain: true, include_known: true };
    answers.replaceChildren(await api("predict", body).then((rows) => predictions(rows, entity), (error) => soft(error.message)));
  }
  return card("Ask", make("form", { className: "ask", onsubmit }, relation, !fresh && side, make("button", "primary", "Predict")), answers);
}

function profile(found, fresh, uploads = []) {
  const { entity, name, description, types, attributes } = found;
  const pictures = found.pictures.map(({ file, attention }, number) => [
    make("img", { src: uploads[number] ? URL.createObjectURL(uploads[number]) : thumbnail(entity, number), alt: file }),
    found.pictures.length > 1 && attention !== null && `attention ${percent(attention)}`,
  ]);
  document.title = `${name || entity} · mmkg`;
  const likely = found.likely_types.map(({ type, probability }) => make("div", "row", make("span", {}, type), rate(probability)));
  return [
    make("section", "card hero",
      make("div", {}, make("h1", {}, fresh ? "Your entity" : name || entity), name && name !== entity && soft(entity), make("p", {}, description),
        list("chips", [...types.slice(0, 8), ...attributes.slice(0, 10).map((pair) => pair.join(": "))])),
      list("pictures", pictures.slice(0, 8))),
    make("div", "columns",
      make("div", "column",
        card("Predicted facts", soft("Probabilities assume that half of such triples are false."), predictions(found.predictions, entity)),
        asking(entity, fresh)),
      make("div", "column", likely.length && card("Likely types", list("rows", likely)),
        card("Neighbours", tiles(found.neighbours)), found.triples && facts(found))),
  ];
}

async function home() {
  document.title = "mmkg explorer";
  const sizes = `${about.entities.toLocaleString()} entities and ${about.relations.length.toLocaleString()} relations`;
  return [
    make("section", "card", make("h1", {}, "Explore the graph"), make("p", {}, `${sizes}, embedded by ${about.scorer}.`), list("chips", about.views)),
    card("The best connected", tiles(await api("search?top=33"))),
  ];
}

// An answer that arrives after a later question is dropped.
let turn = 0;
async function show(work) {
  const own = ++turn;
  view.ariaBusy = "true";
  status.textContent = "";
  const slow = setTimeout(() => own === turn && (status.textContent = "Working. The first answer takes longest."), 1000);
  const [content, message] = await work().then((made) => [made, ""], (error) => [[], error.message]);
  clearTimeout(slow);
  if (own !== turn) return;
  view.replaceChildren(...content);
  [view.ariaBusy, status.textContent] = ["false", message];
}

async function route(event) {
  const label = new URLSearchParams(location.hash.slice(1)).get("entity");
  creator.hidden = location.hash !== "#new";
  if (!creator.hidden) {
    show(async () => []);
    return creator.querySelector("textarea:not([hidden]), label:not([hidden]) input")?.focus();
  }
  await show(label === null ? home : async () => profile(await api(`entity?${query({ label })}`)));
  if (event && document.activeElement !== search) $("main").focus({ preventScroll: true });
  scrollTo(0, 0);
}

let offered = [], chosen = 0, searching = Promise.resolve();
function offer(rows, place = 0) {
  [offered, chosen] = [rows ?? [], place];
  const options = offered.map(({ entity, name }, i) => make("li",
    { id: `match-${i}`, role: "option", ariaSelected: String(i === chosen), onmousedown: () => open(entity) },
    name || entity, name && name !== entity && make("span", "soft", ` ${entity}`)));
  matches.replaceChildren(...(options.length ? options : [make("li", "soft", "No entity has that in its name.")]));
  matches.hidden = !rows;
  search.ariaExpanded = String(Boolean(rows));
  search.setAttribute("aria-activedescendant", options.length ? `match-${chosen}` : "");
}
function open(label) {
  search.value = "";
  search.blur();
  location.hash = address(label);
}
search.addEventListener("input", () => {
  const text = search.value;
  if (!text.trim()) return offer(null);
  searching = api(`search?${query({ q: text })}`).then((rows) => text === search.value && offer(rows), () => offer([]));
});
search.addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step && offered.length) {
    event.preventDefault();
    offer(offered, (chosen + step + offered.length) % offered.length);
  }
});
search.addEventListener("blur", () => offer(null));
$("#search").addEventListener("submit", async (event) => {
  event.preventDefault();
  await searching;
  if (offered.length) open(offered[chosen].entity);
});
addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});

const [text, picker, hint] = ["textarea", "#drop input", "#drop span"].map($);
const invitation = hint.textContent;
const base64 = (file) => new Promise((resolve, reject) => {
  const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result.split(",")[1] ?? ""), onerror: () => reject(reader.error) });
  reader.readAsDataURL(file);
});
text.hidden = !about.views.includes("text");
$("#drop").hidden = !about.views.includes("images");
$("nav a").hidden = text.hidden && $("#drop").hidden;
creator.addEventListener("submit", (event) => {
  event.preventDefault();
  show(async () => {
    const uploads = [...picker.files];
    const fresh = { description: text.value.trim() || null, images: await Promise.all(uploads.map(base64)) };
    return profile(await api("entity", fresh), fresh, uploads);
  });
});
creator.addEventListener("reset", () => {
  hint.textContent = invitation;
  show(async () => []);
});
picker.addEventListener("change", () => {
  hint.textContent = [...picker.files].map((file) => file.name).join(", ") || invitation;
  if (picker.files.length) creator.requestSubmit();
});
// A picture may be dropped anywhere on the page.
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  history.pushState(null, "", "#new");
  creator.hidden = false;
  picker.files = event.dataTransfer.files;
  picker.dispatchEvent(new Event("change"));
});

addEventListener("hashchange", route);
route();
