"use strict";
(() => {
  const colours = ["#3558d6", "#f08c00", "#0ca678", "#d6336c", "#7950f2", "#15aabf", "#a9803a", "#74b816", "#e8590c"];
  const grey = "#b4bac6";
  const config = { responsive: true, displayModeBar: false };
  const axis = { automargin: true, gridcolor: "#eef0f4", zerolinecolor: "#e3e6ec", fixedrange: true, ticklabelstandoff: 6 };
  const template = {
    layout: {
      colorway: colours,
      font: { family: "system-ui, sans-serif", size: 12, color: "#454d5e" },
      margin: { l: 10, r: 36, t: 10, b: 10 },
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", itemsizing: "constant" },
      xaxis: axis,
      yaxis: axis,
    },
  };
  for (const place of document.querySelectorAll(".chart")) {
    const { data, layout } = JSON.parse(place.dataset.chart);
    Plotly.newPlot(place, data, { template, height: 320, ...layout }, config);
  }

  const { x, y, names, pictures, kinds, kind_of: kindOf } = JSON.parse(document.getElementById("entities").textContent);
  const [points, marks, form] = ["points", "marks", "find"].map((id) => document.getElementById(id));
  const everyone = [...names.keys()];
  const escaped = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  const colourOf = (kind) => (kind === kinds.length - 1 && kind ? grey : colours[kind]);
  const traces = kinds.map((name, kind) => {
    const own = everyone.filter((i) => kindOf[i] === kind);
    return {
      name: escaped(name), x: own.map((i) => x[i]), y: own.map((i) => y[i]), text: own.map((i) => escaped(names[i])),
      mode: "markers", hoverinfo: "text", marker: { color: colourOf(kind), size: names.length > 1000 ? 5 : 8, opacity: 0.7 },
    };
  });
  let found = -1;

  // Names and thumbnails are plain elements over the plot: as many as fit, those with the most triples first.
  function mark() {
    const { xaxis, yaxis } = points._fullLayout;
    const placed = [];
    const order = [...(found < 0 ? [] : [found]), ...everyone.filter((i) => pictures[i]), ...everyone.filter((i) => !pictures[i])];
    marks.replaceChildren();
    for (const i of order) {
      const [across, down] = [xaxis.l2p(x[i]), yaxis.l2p(y[i])];
      const isInside = across > 0 && across < xaxis._length && down > 18 && down < yaxis._length - 16;
      if (!isInside || points.data[kindOf[i]].visible === "legendonly") continue;
      if (placed.some(([a, d, tall]) => Math.abs(a - across) < 84 && Math.abs(d - down) < (tall || pictures[i] ? 58 : 30))) continue;
      placed.push([across, down, i in pictures]);
      const label = marks.appendChild(document.createElement("div"));
      label.className = i === found ? "mark found" : "mark";
      label.style.cssText = `left: ${across + xaxis._offset}px; top: ${down + yaxis._offset}px; --colour: ${colourOf(kindOf[i])}`;
      if (pictures[i]) label.append(Object.assign(new Image(), { src: pictures[i], alt: "" }));
      label.append(names[i]);
    }
  }

  function look(scale, centre) {
    const ranges = ["xaxis", "yaxis"].map((name, place) => {
      const [low, high] = points.layout[name].range;
      const middle = centre(place, (low + high) / 2, high - low);
      return [`${name}.range`, [middle - ((high - low) * scale) / 2, middle + ((high - low) * scale) / 2]];
    });
    return Plotly.relayout(points, Object.fromEntries(ranges));
  }
  const whole = () => Plotly.relayout(points, { "xaxis.autorange": true, "yaxis.autorange": true });

  const hidden = { visible: false, fixedrange: false };
  const layout = { template, dragmode: "pan", showlegend: kinds.length > 1, margin: { r: 10 }, xaxis: { ...hidden }, yaxis: { ...hidden } };
  Plotly.newPlot(points, traces, layout, { ...config, scrollZoom: true }).then(() => {
    points.on("plotly_relayouting", () => marks.replaceChildren());
    for (const event of ["plotly_afterplot", "plotly_relayout"]) points.on(event, mark);
    mark();
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const wanted = form.querySelector("input").value.trim().toLowerCase();
    const lower = names.map((name) => name.toLowerCase());
    found = lower.includes(wanted) ? lower.indexOf(wanted) : lower.findIndex((name) => name.includes(wanted));
    form.querySelector("output").textContent = found < 0 ? "Not on the map." : "";
    await whole();
    if (found >= 0) look(Math.min(1, 8 / Math.sqrt(names.length)), (place) => [x, y][place][found]);
  });
  form.addEventListener("reset", whole);
  for (const button of form.querySelectorAll("[data-zoom]")) {
    button.addEventListener("click", () => look(Number(button.dataset.zoom), (_, middle) => middle));
  }
  points.addEventListener("keydown", (event) => {
    const way = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] }[event.key];
    if (!way) return;
    event.preventDefault();
    look(1, (place, middle, span) => middle + (way[place] * span) / 5);
  });
})();
