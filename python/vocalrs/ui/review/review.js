// The review page. Users' text is inserted only as textContent, so it is never parsed as HTML.

const TILE_SIZE_PX = { width: 150, height: 128 }
const STATUS_SYMBOLS = { confirmed: "✓ ", marked: "✓ ", rejected: "✕ ", predicted: "" }
const $ = (id) => document.getElementById(id)

// `rows` are the label's calls in order. Their order is fixed until the list is requested again.
const view = { groups: [], label: undefined, rows: [], firstIndex: 0, tiles: [], columnCount: 1, pageSize: 1 }
const selection = { current: 0, anchor: 0, indices: new Set() }
// Each label's position is fixed when it first appears, and so is restored after an undone rename or merge.
const labelPositions = new Map()
// The server skips calls that another tab changed after the revision that this one shows.
const revisions = { rows: 0, tiles: 0 }
// A reload keeps the tab's undo history. A duplicated tab copies sessionStorage, but is another tab.
const isReload = performance.getEntriesByType("navigation")[0]?.type === "reload"
const tabId = sessionStorage.tabId = isReload && sessionStorage.tabId || crypto.randomUUID()
let unsavedCount = 0, isRetraining = false

function createElement(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className })
}

function showMessage(message, isError = false) {
  Object.assign($("status"), { textContent: message, className: isError ? "bad" : "" })
}

async function postRequest(route, values = {}) {
  const body = JSON.stringify(values)
  const result = await fetch(`review/${route}`, { method: "POST", body, keepalive: body.length < 9000 })
    .then((response) => response.json())
    .catch(() => ({ error: "the server has stopped, and this was not saved; start vocalrs review again" }))
  if (result.error) throw new Error(result.error)
  return result
}

// Steps run sequentially, so a key that is typed ahead acts on the page of tiles that it was meant for.
function createQueue() {
  let last = Promise.resolve()
  return (step) => (last = last.then(step).catch((error) => showMessage(`Error: ${error.message}`, true)))
}
const enqueueAction = createQueue(), enqueueRequest = createQueue()

// The page shows a decision optimistically. `rollBack` reverts it if the server could not save it.
function saveDecision(route, values, rollBack) {
  unsavedCount += 1
  showSaveState()
  enqueueRequest(async () => {
    try {
      const { skipped_count } = await postRequest(route, values)
      if (skipped_count) enqueueAction(() => showSkipped(skipped_count))
    } catch (error) { rollBack(); throw error } finally {
      unsavedCount -= 1
      showSaveState()
    }
    scheduleRefresh()
  })
}

const describeSkipped = (count) => count ? `Kept ${count} that another tab had already changed.` : ""

async function showSkipped(count) {
  await loadPage(view.firstIndex + selection.current)
  showMessage(describeSkipped(count))
}

function showSaveState() {
  $("saved").textContent = unsavedCount ? "Saving…" : `Verdicts are kept in ${view.output}`
}

let refreshTimer
function scheduleRefresh() {
  clearTimeout(refreshTimer)
  refreshTimer = setTimeout(() => Promise.all([loadGroups(), loadCurve()]).catch(() => {}), 400)
}

const formatLabel = (label) => label ?? "(no label)"

async function loadGroups() {
  const { groups, output, failure, default_order } = await postRequest("groups")
  if (!view.groups.length) $("order").value = default_order
  for (const [label] of groups) if (!labelPositions.has(label)) labelPositions.set(label, labelPositions.size)
  const getPosition = ([label]) => labelPositions.get(label)
  Object.assign(view, { groups: groups.toSorted((a, b) => getPosition(a) - getPosition(b)), output })
  if (failure) showMessage(`Error: ${failure}. The verdicts are safe, and it will be tried again.`, true)
  showGroups()
  showSaveState()
}

function showGroups() {
  const sumColumn = (column) => view.groups.reduce((sum, group) => sum + group[column], 0)
  $("summary").textContent = `${(sumColumn(1) - sumColumn(2)).toLocaleString()} of ${sumColumn(1).toLocaleString()} calls checked`
  $("groups").replaceChildren(...view.groups.map(([label, calls, unchecked, rejected], i) => {
    const item = createElement("li", "", `${label === view.label ? "shown" : ""} ${calls === rejected ? "rejected" : ""}`)
    const count = `${(calls - unchecked).toLocaleString()} / ${calls.toLocaleString()}`
    item.append(createElement("kbd", i < 9 ? i + 1 : ""), createElement("span", formatLabel(label)), createElement("small", count))
    item.onclick = () => enqueueAction(() => loadRows(label))
    return item
  }))
  $("groups").querySelector(".shown")?.scrollIntoView({ block: "nearest" })
  $("names").replaceChildren(...view.groups.map(([label]) => new Option(label ?? "")))
}

async function loadRows(label = view.label, row = undefined) {
  await enqueueRequest(() => {})
  const { rows, axes, revision } = await postRequest("rows", { label, order: $("order").value, hides_checked: $("hide").checked })
  Object.assign(view, { label, rows })
  revisions.rows = revision
  $("axes").textContent = axes
  showGroups()
  await loadPage(Math.max(rows.indexOf(row), 0))
  loadCurve().catch(() => {})
}

async function loadPage(index) {
  const { clientWidth, clientHeight } = $("grid")
  view.columnCount = Math.max(Math.floor(clientWidth / TILE_SIZE_PX.width), 1)
  const lineCount = Math.max(Math.floor(clientHeight / TILE_SIZE_PX.height), 1)
  view.pageSize = view.columnCount * lineCount
  view.firstIndex = index - index % view.pageSize
  await enqueueRequest(() => {})
  const fetchTiles = (first) => postRequest("tiles", { label: view.label, rows: view.rows.slice(first, first + view.pageSize) })
  const { tiles, revision } = await fetchTiles(view.firstIndex)
  view.tiles = tiles
  revisions.tiles = revision
  $("grid").style.gridTemplate = `repeat(${lineCount}, minmax(0, 1fr)) / repeat(${view.columnCount}, minmax(0, 1fr))`
  $("grid").replaceChildren(...view.tiles.map(createFigure))
  if (!view.tiles.length) $("grid").append(createElement("p", "Every call with this label has been checked. Press H to show them."))
  const last = view.firstIndex + view.tiles.length
  $("place").textContent = `${Math.min(view.firstIndex + 1, last).toLocaleString()}-${last.toLocaleString()} of ${view.rows.length.toLocaleString()}`
  selectTile(index - view.firstIndex)
  // Prefetch the next page, whose thumbnails the server caches.
  setTimeout(() => fetchTiles(view.firstIndex + view.pageSize).catch(() => {}), 200)
}

function createFigure(tile, index) {
  const figure = createElement("figure"), frame = createElement("div", tile.error)
  if (tile.image) {
    const [width, low, high] = tile.box.map((fraction) => 100 * fraction), box = createElement("i")
    box.style.inset = `${100 - high}% ${50 - width / 2}% ${low}%`
    frame.append(Object.assign(new Image(), { src: tile.image, alt: "", draggable: false }), box)
  }
  figure.append(frame, createElement("figcaption"))
  figure.title = tile.location
  figure.onclick = (event) => selectTile(index, event.shiftKey, event.ctrlKey || event.metaKey)
  figure.ondblclick = () => handleKey(" ")
  return figure
}

function showTiles() {
  view.tiles.forEach((tile, index) => {
    const figure = $("grid").children[index], isMoved = tile.label !== view.label
    figure.className = tile.status
    figure.classList.toggle("selected", selection.indices.has(index))
    figure.classList.toggle("current", index === selection.current)
    const caption = STATUS_SYMBOLS[tile.status] + (tile.status === "predicted" && !isMoved ? "" : formatLabel(tile.label))
    figure.lastChild.replaceChildren(createElement("span", caption), createElement("span", tile.score?.toFixed(2)))
  })
}

function selectTile(index, isRange = false, isToggle = false) {
  selection.current = Math.max(Math.min(index, view.tiles.length - 1), 0)
  if (isToggle) {
    selection.indices.delete(index) || selection.indices.add(index)
  } else {
    if (!isRange) selection.anchor = selection.current
    const [from, to] = [selection.anchor, selection.current].sort((a, b) => a - b)
    selection.indices = new Set([...view.tiles.keys()].slice(from, to + 1))
  }
  showTiles()
}

async function moveSelection(step, isRange = false) {
  const index = selection.current + step, next = view.firstIndex + index
  if (index >= 0 && index < view.tiles.length || isRange) selectTile(index, isRange)
  else if (next >= 0 && next < view.rows.length) await loadPage(next)
}

async function turnPage(pages) {
  const first = view.firstIndex + pages * view.pageSize
  if (first >= 0 && first < view.rows.length) await loadPage(first)
}

function applyDecision(tiles, route, values, change) {
  const before = tiles.map((tile) => ({ ...tile }))
  tiles.forEach((tile) => Object.assign(tile, change))
  showTiles()
  saveDecision(route, { rows: tiles.map((tile) => tile.row), tab: [tabId, revisions.tiles], ...values }, () => {
    tiles.forEach((tile, i) => Object.assign(tile, before[i]))
    showTiles()
  })
}

async function decideSelected(route, values, change) {
  if (!selection.indices.size) return
  applyDecision([...selection.indices].map((index) => view.tiles[index]), route, values, change)
  selectTile(Math.max(...selection.indices))
  await moveSelection(1)
}

const setStatus = (status) => decideSelected("judge", { status }, { status })
const relabelSelection = (name) => name && decideSelected("relabel", { name }, { label: name, status: "marked" })

function promptForName(promptText) {
  $("name-prompt").textContent = promptText
  $("name").value = $("name-dialog").returnValue = ""
  $("name-dialog").showModal()
  return new Promise((done) => {
    $("name-dialog").onclose = () => done($("name-dialog").returnValue && $("name").value.trim())
  })
}

// Applies `route` to the current label. Then shows `label`, or with `advances`, the next label that has unchecked calls.
async function changeType(route, values, label, message, advances) {
  await enqueueRequest(() => {})
  const index = view.groups.findIndex(([groupLabel]) => groupLabel === view.label)
  const { skipped_count } = await postRequest(route, { label: view.label, tab: [tabId, revisions.rows], ...values })
  if (!view.groups.some(([groupLabel]) => groupLabel === label)) labelPositions.set(label, labelPositions.get(view.label))
  await loadGroups()
  const nextGroup = [...view.groups.slice(index), ...view.groups].find((group) => advances && group[2])
  await loadRows(nextGroup ? nextGroup[0] : label)
  showMessage(`${message} ${describeSkipped(skipped_count)}`)
}

async function renameType(promptText, confirms) {
  const oldName = formatLabel(view.label), name = await promptForName(promptText)
  if (name) await changeType("rename", { name, confirms }, name, `${oldName} is now ${name}.`, confirms)
}

async function postWithProgress(route, values, description) {
  const progressTimer = setInterval(async () => {
    const { ready } = await postRequest("progress").catch(() => ({}))
    if (ready < 1) showMessage(`${description}: measuring the calls, ${Math.floor(100 * ready)}% done`)
  }, 500)
  showMessage(`${description}…`)
  await enqueueRequest(() => {})
  try { return await postRequest(route, values) } finally { clearInterval(progressTimer) }
}

async function retrain() {
  if (isRetraining) return
  isRetraining = $("retrain").disabled = true
  try {
    await postWithProgress("retrain", {}, "Retraining")
    enqueueAction(async () => {
      $("hide").checked = true
      // The sample order uses the original scores, so retraining would not change it.
      if ($("order").value === "sample") $("order").value = "best"
      await loadRows()
      showMessage("Retrained. These are the unchecked calls, in their new order.")
    })
  } catch (error) { showMessage(`Error: ${error.message}`, true) }
  isRetraining = $("retrain").disabled = false
}

async function loadCurve() {
  const targetPercent = Math.min(Math.max($("target-precision").valueAsNumber || 90, 1), 99), label = view.label
  const { curve, threshold, text } = await postRequest("curve", { label, precision: targetPercent / 100 })
  if (label !== view.label) return
  const { scores = [], precision, low, high } = curve ?? {}
  const x = (score) => 200 * (score - scores[0]) / (scores.at(-1) - scores[0] || 1)
  const points = (fractions = []) => fractions.map((fraction, i) => `${x(scores[i])} ${100 - 100 * fraction}`)
  $("line").setAttribute("d", curve ? `M${points(precision)}` : "")
  $("interval").setAttribute("d", curve ? `M${[...points(low), ...points(high).reverse()]}z` : "")
  $("cut").setAttribute("d", `M0 ${100 - targetPercent}H200` + (threshold == null ? "" : `M${x(threshold)} 0V100`))
  $("lowest").textContent = scores[0]?.toFixed(2)
  $("highest").textContent = scores.at(-1)?.toFixed(2)
  $("threshold").textContent = text
}

function stepLabel(step) {
  const index = view.groups.findIndex(([groupLabel]) => groupLabel === view.label)
  return loadRows(view.groups.at((index + step) % view.groups.length)[0])
}

const KEY_HANDLERS = {
  a: () => setStatus("confirmed"),
  r: () => setStatus("rejected"),
  l: async () => relabelSelection(await promptForName("A label for the selected calls")),
  p() { selectTile(0); selectTile(view.tiles.length - 1, true) },
  async Enter() {
    // A tile shows another label if its type was merged or split in another tab.
    const uncheckedTiles = view.tiles.filter((tile) => tile.status === "predicted" && tile.label === view.label && !tile.error)
    applyDecision(uncheckedTiles, "accept_unchecked", {}, { status: "confirmed" })
    await turnPage(1)
  },
  async u() {
    await enqueueRequest(() => {})
    const { row, label } = await postRequest("undo", { tab: [tabId] })
    await loadGroups()
    await loadRows(label, row)
    showMessage("Undone.")
  },
  async " "() {
    const tile = view.tiles[selection.current]
    if (tile) $("player").innerHTML = (await postRequest("sound", { row: tile.row })).player
  },
  async v() {
    await enqueueRequest(() => {})
    const tile = view.tiles[selection.current]
    if (tile) open(`./?call=${tile.row}`, "_blank", "noopener")
  },
  n: () => renameType(`A name for ${formatLabel(view.label)}. This accepts its calls, except those you rejected.`, true),
  m: () => renameType(`Merge ${formatLabel(view.label)} into`, false),
  x: () => changeType("reject_type", {}, view.label, `Rejected all of ${formatLabel(view.label)}.`, true),
  async s() {
    const { name } = await postWithProgress("split", { label: view.label, tab: [tabId, revisions.rows] }, "Splitting")
    await loadGroups()
    await loadRows(name)
    showMessage(`Split off ${name}.`)
  },
  t() { retrain() },
  h() { $("hide").checked ^= true; return loadRows() },
  o() { $("order").selectedIndex = ($("order").selectedIndex + 1) % $("order").length; return loadRows() },
  "[": () => stepLabel(-1),
  "]": () => stepLabel(1),
  PageUp: () => turnPage(-1),
  PageDown: () => turnPage(1),
  ArrowLeft: (isRange) => moveSelection(-1, isRange),
  ArrowRight: (isRange) => moveSelection(1, isRange),
  ArrowUp: (isRange) => moveSelection(-view.columnCount, isRange),
  ArrowDown: (isRange) => moveSelection(view.columnCount, isRange),
}
for (let i = 0; i < 9; i++) KEY_HANDLERS[i + 1] = () => relabelSelection(view.groups[i]?.[0])

function handleKey(key, isShifted = false) {
  enqueueAction(() => {
    if (!isRetraining) showMessage("")
    return KEY_HANDLERS[key](isShifted)
  })
}

addEventListener("keydown", (event) => {
  let key = event.key.length === 1 ? event.key.toLowerCase() : event.key
  if (event.ctrlKey || event.metaKey) key = { z: "u", a: "p" }[key]
  else if (event.altKey) key = { ArrowUp: "[", ArrowDown: "]" }[key]
  if (!Object.hasOwn(KEY_HANDLERS, key) || $("name-dialog").open || event.target.matches("#target-precision, select")) return
  event.preventDefault()
  handleKey(key, event.shiftKey)
})
for (const button of document.querySelectorAll("[data-key]")) button.onclick = () => handleKey(button.dataset.key)
for (const id of ["order", "hide"]) $(id).onchange = () => { $(id).blur(); enqueueAction(() => loadRows()) }
$("target-precision").onchange = () => enqueueAction(loadCurve)
addEventListener("beforeunload", (event) => { if (unsavedCount) event.preventDefault() })
addEventListener("resize", () => enqueueAction(() => loadPage(view.firstIndex + selection.current)))

enqueueAction(async () => {
  await loadGroups()
  await loadRows((view.groups.find((group) => group[2]) ?? view.groups[0])[0])
})
