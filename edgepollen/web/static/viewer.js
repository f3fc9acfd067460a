// Zoom and pan by OpenSeadragon, with the boxes on a canvas above it. Boxes are in the frame's
// pixels, and OpenSeadragon's viewport is one frame wide.
{
  const element = document.querySelector("#viewer");
  const settings = JSON.parse(element.dataset.settings);
  const about = document.querySelector("#about");
  const focus = document.querySelector("#focus");
  const COLOURS = { counted: "#00d060", rejected: "#ff6b60", repeat: "#9ab8d8", selected: "#ffc400" };
  const HANDLE_PX = 7;
  const SMALLEST_PX = 8; // on the screen: a smaller grain cannot be pointed at
  const home = `/frame/${settings.frame}`;
  let boxes = [];
  let selected = settings.selected;
  let plane = settings.plane;
  let tooMany = false;
  let byKeyboard = false;
  let dragged = null; // which of the selected box's four sides follow the pointer
  let unsaved = null; // a box that has been moved
  let asked = 0;
  let typical = 60; // a grain's width

  const source = (number) => ({
    width: settings.size[0],
    height: settings.size[1],
    tileSize: settings.tile,
    minLevel: Math.min(Math.log2(settings.tile), Math.ceil(Math.log2(Math.max(...settings.size)))),
    getTileUrl: (level, x, y) => `${home}/tile/${number}/${level}/${x}_${y}.jpg?${settings.version}`,
  });
  const viewer = OpenSeadragon({
    element,
    tileSources: source(plane),
    drawer: "canvas",
    showNavigationControl: false,
    keyboardNavEnabled: false,
    maxZoomPixelRatio: 6,
    animationTime: 0.25,
    imageLoaderLimit: 2, // of the server's three threads, one stays free for corrections
    timeout: 600_000, // a scan with no pyramid is decoded whole for its first overview
    gestureSettingsMouse: { clickToZoom: false },
    gestureSettingsTouch: { dblClickToZoom: false },
  });
  const { viewport } = viewer;
  const canvas = viewer.canvas.appendChild(document.createElement("canvas"));
  canvas.className = "boxes";

  const inViewport = (x, y) => new OpenSeadragon.Point(x / settings.width, y / settings.width);
  const onScreen = (x, y) => viewport.pixelFromPoint(inViewport(x, y), true);
  const inFrame = (position) => viewport.pointFromPixel(position, true).times(settings.width);
  const screenPx = () => (viewport.getContainerSize().x * viewport.getZoom(true)) / settings.width;

  function draw() {
    const size = viewport.getContainerSize();
    [canvas.width, canvas.height] = [size.x * devicePixelRatio, size.y * devicePixelRatio];
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "13px system-ui, sans-serif";
    pen.lineJoin = "round";
    const outlined = (colour, width, stroke) => {
      for (const style of [["#000a", width + 2], [colour, width]]) {
        [pen.strokeStyle, pen.lineWidth] = style;
        stroke();
      }
    };
    for (const grain of [...boxes.filter(({ grain }) => grain !== selected?.grain), selected]) {
      if (!grain) continue;
      const [a, b] = [onScreen(...grain.box), onScreen(...grain.box.slice(2))];
      const colour = pen.fillStyle = COLOURS[grain === selected ? "selected" : grain.kind];
      pen.setLineDash(grain.kind === "counted" ? [] : [6, 4]);
      outlined(colour, b.x - a.x < 12 ? 1 : 2, () => pen.strokeRect(a.x, a.y, b.x - a.x, b.y - a.y));
      pen.setLineDash([]);
      const text = `${grain.checked ? "✓ " : ""}${grain.name}`;
      if (text && b.x - a.x > 45) {
        pen.fillRect(a.x - 1, a.y - 18, pen.measureText(text).width + 8, 17);
        pen.fillStyle = "#000";
        pen.fillText(text, a.x + 3, a.y - 5);
        pen.fillStyle = colour;
      }
      for (const x of grain === selected ? [a.x, b.x] : []) {
        for (const y of [a.y, b.y]) pen.fillRect(x - 4, y - 4, 8, 8);
      }
    }
    if (byKeyboard) {
      const cross = new Path2D(`M${size.x / 2 - 10} ${size.y / 2}h20m-10 -10v20`);
      outlined("#fff", 1, () => pen.stroke(cross));
    }
  }

  function choose(grain) {
    if (unsaved && unsaved.grain !== grain?.grain) save();
    selected = grain ?? null;
    const facts = selected && [selected.name || "unnamed", selected.um && `${Math.round(selected.um)} µm`];
    const hint = tooMany ? "Zoom in to see the boxes." : "Click a missed grain to add it.";
    about.textContent = facts ? facts.filter(Boolean).join(", ") : hint;
    countSelected();
    draw();
  }

  async function load(number = selected?.grain) {
    const view = viewport.getBounds();
    const sides = { x0: view.x, y0: view.y, x1: view.x + view.width, y1: view.y + view.height };
    const query = Object.entries(sides).map(([name, at]) => `${name}=${Math.round(at * settings.width)}`);
    const mine = ++asked;
    const answer = await (await fetched(`${home}/boxes?${query.join("&")}`)).json();
    if (mine !== asked && number === selected?.grain) return;
    [boxes, tooMany] = [answer.boxes, answer.too_many];
    const widths = boxes.map(({ box }) => box[2] - box[0]).sort((a, b) => a - b);
    typical = widths[widths.length >> 1] ?? typical;
    element.dataset.boxes = boxes.length;
    choose(unsaved ?? boxes.find(({ grain }) => grain === number));
  }

  function showPlane(number) {
    if (!focus || number === null || number === plane || number < 0 || number > Number(focus.max)) return;
    plane = focus.value = number;
    focus.nextElementSibling.textContent = number + 1;
    viewer.addTiledImage({
      tileSource: source(number),
      success: ({ item }) => item.addOnceHandler("fully-loaded-change", () => {
        while (viewer.world.getIndexOfItem(item) > 0) viewer.world.removeItem(viewer.world.getItemAt(0));
      }),
    });
  }

  function goTo(grain, immediately = false) {
    const [x0, y0, x1, y1] = grain.box;
    viewport.panTo(inViewport((x0 + x1) / 2, (y0 + y1) / 2), immediately);
    if ((x1 - x0) * screenPx() < 60) viewport.zoomBy(90 / ((x1 - x0) * screenPx()), null, immediately);
    showPlane(grain.plane);
    choose(grain);
  }

  async function step(back) {
    const query = `grain=${selected?.grain ?? 0}${back ? "&back" : ""}`;
    const [next] = (await (await fetched(`${home}/next?${query}`)).json()).boxes;
    if (next) goTo(next);
  }

  function save() {
    if (!unsaved) return;
    const { grain, box } = unsaved;
    unsaved = null;
    post("/move", { grain, box, plane: focus && plane }, () => load());
  }

  let pause;
  function change(sides) {
    if (!selected) return;
    selected.box = selected.box.map((side, n) => side + sides[n]);
    unsaved = selected;
    draw();
    clearTimeout(pause);
    if (!dragged) pause = setTimeout(save, 400); // a run of keys is one step to undo
  }

  function point({ x, y }) {
    const area = ({ box }) => (box[2] - box[0]) * (box[3] - box[1]);
    const under = boxes.filter(({ box }) => box[0] <= x && x <= box[2] && box[1] <= y && y <= box[3]);
    if (tooMany || typical * screenPx() < SMALLEST_PX) viewport.zoomBy(4, inViewport(x, y));
    else if (under.length) choose(under.sort((a, b) => area(a) - area(b))[0]);
    else post("/add", { frame: settings.frame, x, y, plane });
  }

  function sidesAt({ x, y }) {
    if (!selected) return null;
    const [a, b] = [onScreen(...selected.box), onScreen(...selected.box.slice(2))];
    const near = [x - a.x, y - a.y, x - b.x, y - b.y].map((distance) => Math.abs(distance) < HANDLE_PX);
    if ((near[0] !== near[2]) && (near[1] !== near[3])) return near;
    return a.x < x && x < b.x && a.y < y && y < b.y ? [true, true, true, true] : null;
  }

  viewer.addOnceHandler("open", () => {
    if (selected) goTo(selected, true);
    load();
  });
  viewer.addHandler("update-viewport", draw);
  viewer.addHandler("animation-finish", () => load());
  viewer.addHandler("tile-drawn", () => (element.dataset.shown = plane));
  viewer.addHandler("canvas-press", ({ position }) => {
    byKeyboard = false;
    dragged = sidesAt(position);
  });
  viewer.addHandler("canvas-drag", (event) => {
    if (!dragged) return;
    event.preventDefaultAction = true;
    const { x, y } = event.delta.divide(screenPx());
    change([x, y, x, y].map((by, n) => (dragged[n] ? by : 0)));
  });
  viewer.addHandler("canvas-drag-end", (event) => (event.preventDefaultAction = Boolean(dragged)));
  viewer.addHandler("canvas-release", save);
  viewer.addHandler("canvas-click", ({ quick, position }) => quick && point(inFrame(position)));
  viewer.addHandler("canvas-key", (event) => (event.preventDefaultAction = true));
  focus?.addEventListener("input", () => showPlane(Number(focus.value)));
  const zoom = (by) => viewport.zoomBy(by).applyConstraints();
  for (const button of all("[data-zoom]")) button.addEventListener("click", () => zoom(Number(button.dataset.zoom)));

  document.addEventListener("keydown", (event) => {
    const way = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    const onControl = event.target.matches("a, button, input");
    if (isTyping(event) || (way && event.target === focus) || (onControl && event.key === "Enter")) return;
    const px = 2 / screenPx();
    const stride = Math.max(Math.min(typical / 3, 20 * px), 5 * px) * (event.repeat ? 3 : 1);
    const pan = () => viewport.panBy(inViewport(way[0] * stride, way[1] * stride));
    const action = way ? (event.shiftKey ? () => change([...way, ...way].map((by) => by * px)) : pan) : {
      "+": () => zoom(1.5),
      "=": () => zoom(1.5),
      "-": () => zoom(1 / 1.5),
      0: () => viewport.goHome(),
      enter: () => point(viewport.getCenter().times(settings.width)),
      j: () => step(false),
      k: () => step(true),
      "]": () => change([-px, -px, px, px]),
      "[": () => change([px, px, -px, -px]),
      ",": () => showPlane(plane - 1),
      ".": () => showPlane(plane + 1),
      pageup: () => document.querySelector("[rel=prev]")?.click(),
      pagedown: () => document.querySelector("[rel=next]")?.click(),
      escape: () => choose(null),
    }[event.key.toLowerCase()];
    if (!action) return;
    event.preventDefault();
    [byKeyboard, dragged] = [true, null];
    if (onControl) viewer.canvas.focus();
    action();
    draw();
  });

  page.selected = () => (selected ? [selected.grain] : []);
  page.save = save;
  page.changed = ({ grains }) => load(grains.length === 1 ? grains[0] : undefined);
}
