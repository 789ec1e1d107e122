// A graph's picture: pan, zoom, and a run's path laid over it.
import { fill, h, s } from "dom";
import { grouped } from "parts";

const LARGEST = 1.35;
const CLICK_SLACK = 4; // Pixels that the pointer may move in a click. Any more is a drag.
const PANS = { ArrowLeft: [40, 0], ArrowRight: [-40, 0], ArrowUp: [0, 40], ArrowDown: [0, -40] };

export class Picture {
  #view = { x: 0, y: 0, scale: 1 };
  #hasMoved = false;

  /** `onPick` is told of the box that is clicked. */
  constructor(onPick) {
    this.onPick = onPick;
    this.stage = h(".stage");
    const button = (mark, label, onclick) => h("button", { "aria-label": label, title: label, onclick }, mark);
    const tools = h(".tools",
      button("+", "Zoom in", () => this.#zoom(1.25)),
      button("−", "Zoom out", () => this.#zoom(0.8)),
      button("Fit", "Fit the graph", () => this.fit()));
    const label = "The graph. Drag or use the arrow keys to move it";
    this.element = h(".picture", { tabindex: 0, role: "group", "aria-label": label }, this.stage, tools);
    new ResizeObserver(() => this.#fitUnlessMoved()).observe(this.element);
    this.#listen();
  }

  show(data) {
    const parsed = new DOMParser().parseFromString(data.svg, "image/svg+xml").documentElement;
    this.data = data;
    this.svg = document.importNode(parsed, true);
    this.svg.querySelectorAll("title, :scope > g > polygon").forEach((part) => part.remove());
    [, , this.width, this.height] = this.svg.getAttribute("viewBox").split(" ").map(Number);
    Object.assign(this.svg.style, { width: `${this.width}px`, height: `${this.height}px` });
    this.groups = new Map([...this.svg.querySelectorAll("g[id]")].map((group) => [group.id, group]));
    this.groups.forEach((group) => group.removeAttribute("id"));
    for (const { id, kind, verdict, node } of [...data.boxes, ...data.arrows]) {
      const group = this.groups.get(id);
      group?.classList.add(kind ?? verdict ?? "plain");
      group?.setAttribute("data-id", id);
      if (node) group?.setAttribute("data-node", node);
    }
    this.boxes = new Map(data.boxes.map((box) => [`${box.depth} ${box.node}`, box.id]));
    this.leaving = Map.groupBy(data.arrows, (arrow) => `${arrow.owner} ${arrow.way}`);
    this.badges = s("g.badges");
    this.svg.querySelector("g").append(this.badges);
    fill(this.stage, this.svg);
    this.#fitUnlessMoved();
    return this;
  }

  boxOf = (node, depth = 0) => this.boxes.get(`${depth} ${node}`);

  routesOf(box) {
    const exits = this.data.arrows.filter((arrow) => arrow.owner === box && arrow.way);
    return [...new Set(exits.map((arrow) => arrow.way))];
  }

  /** Returns the arrows that leave a box by some ways. A way that starts branches has several. */
  arrowsOf(box, ...ways) {
    return ways.flatMap((way) => this.leaving.get(`${box} ${this.#asDeclared(box, way)}`) ?? []);
  }

  /** Returns a way as the graph spells it, which may be in another case. */
  #asDeclared(box, way) {
    if (this.leaving.has(`${box} ${way}`)) return way;
    return this.routesOf(box).find((route) => route.toLowerCase() === way.toLowerCase());
  }

  /** Marks what was taken, and shows the counts of the nodes or, with `onEdges`, of the edges. */
  count(counts, onEdges = false) {
    this.svg.classList.add("counted");
    for (const { id } of [...this.data.boxes, ...this.data.arrows]) {
      this.groups.get(id)?.classList.toggle("taken", counts[id] > 0);
    }
    this.badge(counts, onEdges);
  }

  badge(counts, onEdges = false) {
    const parts = onEdges ? this.data.arrows : this.data.boxes;
    const counted = parts.filter(({ id, way, node }) => (way || node) && counts[id] && this.groups.has(id));
    fill(this.badges, counted.map(({ id }) => drawBadge(this.groups.get(id), counts[id], onEdges)));
  }

  light(className, ...ids) {
    this.svg.querySelectorAll(`.${className}`).forEach((group) => group.classList.remove(className));
    ids.forEach((id) => this.groups.get(id)?.classList.add(className));
  }

  fit() {
    const { clientWidth: width, clientHeight: height } = this.element;
    if (!this.svg || !width) return;
    const scale = Math.min((width - 24) / this.width, (height - 24) / this.height, LARGEST);
    this.#place((width - this.width * scale) / 2, (height - this.height * scale) / 2, scale, false);
  }

  #fitUnlessMoved() {
    if (!this.#hasMoved) this.fit();
  }

  #place(x, y, scale, hasMoved = true) {
    this.#view = { x, y, scale };
    this.#hasMoved = hasMoved;
    this.stage.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
  }

  #zoom(factor, atX = this.element.clientWidth / 2, atY = this.element.clientHeight / 2) {
    const { x, y, scale } = this.#view;
    const by = Math.min(Math.max(scale * factor, 0.02), 6) / scale;
    this.#place(atX - (atX - x) * by, atY - (atY - y) * by, scale * by);
  }

  #pan(byX, byY) {
    this.#place(this.#view.x + byX, this.#view.y + byY, this.#view.scale);
  }

  #listen() {
    const { element } = this;
    let drag = null;
    element.addEventListener("wheel", (event) => {
      event.preventDefault();
      const frame = element.getBoundingClientRect();
      this.#zoom(Math.exp(-event.deltaY / 400), event.clientX - frame.left, event.clientY - frame.top);
    }, { passive: false });
    element.addEventListener("pointerdown", (event) => {
      if (event.button || event.target.closest("button")) return;
      const node = event.target.closest("[data-node]")?.dataset.node;
      drag = { x: event.clientX, y: event.clientY, far: 0, node };
      element.setPointerCapture(event.pointerId);
    });
    element.addEventListener("pointermove", ({ clientX: x, clientY: y }) => {
      if (!drag) return;
      drag.far += Math.abs(x - drag.x) + Math.abs(y - drag.y);
      if (drag.far > CLICK_SLACK) this.#pan(x - drag.x, y - drag.y);
      Object.assign(drag, { x, y });
    });
    element.addEventListener("pointerup", () => {
      if (drag?.node && drag.far <= CLICK_SLACK) this.onPick?.(drag.node);
    });
    element.addEventListener("lostpointercapture", () => {
      drag = null;
    });
    element.addEventListener("keydown", (event) => {
      const move = PANS[event.key];
      if (!move || !element.matches(":focus-visible")) return;
      event.preventDefault();
      this.#pan(...move);
    });
  }
}

/** Finds a badge's place from the outline's own coordinates, so that the picture need not be on the page yet. */
function placeBadge(group, isEdge) {
  const outline = group.querySelector("path, polygon");
  if (isEdge) return outline.getPointAtLength(Math.min(outline.getTotalLength() * 0.4, 11));
  const coordinates = (outline.getAttribute("d") ?? outline.getAttribute("points")).match(/-?[\d.]+/g).map(Number);
  const xs = coordinates.filter((_, at) => at % 2 === 0);
  const ys = coordinates.filter((_, at) => at % 2 === 1);
  return { x: Math.max(...xs), y: Math.max(...ys) - 2 };
}

function drawBadge(group, number, isEdge) {
  const { x, y } = placeBadge(group, isEdge);
  const label = `×${grouped(number)}`;
  const width = 8 + label.length * 6.2;
  return s("g.badge",
    s("rect", { x: x - width / 2, y: y - 7, width, height: 14, rx: 7 }),
    s("text", { x, y: y + 3.3 }, label));
}
