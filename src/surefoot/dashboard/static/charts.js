// Draws each element that has a `data-chart`. The page holds the same figures in a table.
(() => {
  "use strict";

  const DASHES = [[6, 4], [], [12, 4], [8, 3, 2, 3]];
  const DOTS = [1.5, 3.5];
  const DAY = 86400;
  const FONT = '"Surefoot Inter", system-ui, sans-serif';

  const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  const percent = (rate) => `${+(100 * rate).toFixed(1)}%`;
  const day = (seconds, year) =>
    new Date(1000 * seconds).toLocaleDateString("en", { timeZone: "UTC", month: "short", day: "numeric", year });
  const clock = (seconds) => new Date(1000 * seconds).toISOString().slice(11, 16);
  const multiples = (unit, steps) => steps.map((step) => step * unit);
  const ROUND = [1, 2, 5, 10, 20, 50, 100, 200, 500, 2000, 1e4, 1e5, 1e6];
  // By a chart's unit: the steps between ticks, and how an x reads on the axis and under the cursor.
  const UNITS = {
    k: { space: 36, incrs: ROUND, tick: (x, at) => (at ? x : `k = ${x}`), name: (x) => `k = ${x}` },
    day: { space: 70, incrs: multiples(DAY, ROUND), tick: (x) => day(x), name: (x) => day(x, "numeric") },
    time: {
      space: 60,
      incrs: multiples(60, [1, 2, 5, 10, 30, 60, 180, 360, 720, 1440, 2880, 7200]),
      tick: (x) => (x % DAY ? clock(x) : day(x)),
      name: (x) => `${day(x)}, ${clock(x)} UTC`,
    },
  };

  function mark(plot, times = []) {
    const { ctx, bbox } = plot;
    ctx.save();
    ctx.fillStyle = colour("good-fill");
    for (const x of times) ctx.fillRect(plot.valToPos(x, "x", true), bbox.top, 1.5 * devicePixelRatio, bbox.height);
    ctx.restore();
  }

  // Names each line at its right end, so that none is known by its colour alone.
  function label(plot, lines) {
    const { ctx, bbox } = plot;
    const ratio = devicePixelRatio;
    const ends = lines
      .map((line) => ({ line, last: line.values.findLast((value) => value !== null) }))
      .filter((end) => end.last !== undefined)
      .sort((a, b) => b.last - a.last);
    let above = -Infinity;
    ctx.save();
    ctx.textAlign = "left";
    ctx.textBaseline = "middle";
    ends.forEach(({ line, last }, place) => {
      const lowest = bbox.top + bbox.height - 15 * ratio * (ends.length - 1 - place);
      above = Math.min(Math.max(plot.valToPos(last, "y", true), above + 15 * ratio), lowest);
      ctx.font = `${line.dotted ? 400 : 600} ${12 * ratio}px ${FONT}`;
      ctx.fillStyle = colour(`tone-${line.tone}`);
      ctx.fillText(line.name, bbox.left + bbox.width + 10 * ratio, above);
    });
    ctx.restore();
  }

  function readOut(plot, chart, box) {
    const at = plot.cursor.idx;
    box.hidden = at === null || at === undefined;
    if (box.hidden) return;
    const rows = chart.lines
      .filter((line) => line.values[at] !== null)
      .map((line) => {
        const band = line.low ? ` (${percent(line.low[at])} to ${percent(line.high[at])})` : "";
        return `${line.name}: ${percent(line.values[at])}${band}`;
      });
    box.textContent = [UNITS[chart.unit].name(chart.x[at]), ...rows].join("\n");
    const left = plot.valToPos(chart.x[at], "x");
    const fits = left + 12 + box.offsetWidth < plot.over.offsetWidth;
    box.style.left = `${Math.max(fits ? left + 12 : left - 12 - box.offsetWidth, 0)}px`;
  }

  function draw(element) {
    const chart = JSON.parse(element.dataset.chart);
    const data = [chart.x];
    const series = [{}];
    const bands = [];
    for (const line of chart.lines) {
      const stroke = colour(`tone-${line.tone}`);
      if (line.low) {
        bands.push({ series: [data.length, data.length + 1], fill: `${stroke}1f` });
        data.push(line.high, line.low);
        series.push(...[0, 1].map(() => ({ stroke: "transparent", points: { show: false } })));
      }
      data.push(line.values);
      series.push({
        stroke,
        width: line.dotted ? 1.5 : 2,
        dash: (line.dotted ? DOTS : DASHES[line.tone]).map((length) => length * devicePixelRatio),
        points: { show: !line.dotted, size: chart.x.length > 20 ? 4 : 7, fill: line.tone ? stroke : colour("card") },
      });
    }
    const unit = UNITS[chart.unit];
    const highest = chart.fitted ? Math.max(...chart.lines.flatMap((line) => line.values)) : 1;
    const top = [0.004, 0.02, 0.04, 0.1, 0.2, 0.4, 0.6, 1].find((share) => share >= highest);
    const axis = { stroke: colour("muted"), font: `12px ${FONT}`, ticks: { show: false } };
    const ruler = document.createElement("canvas").getContext("2d");
    ruler.font = `600 12px ${FONT}`;
    const margin = 14 + Math.max(...chart.lines.map((line) => ruler.measureText(line.name).width));
    const box = Object.assign(document.createElement("div"), { className: "readout", hidden: true });
    const plot = new uPlot(
      {
        width: element.clientWidth,
        height: Number(element.dataset.height),
        padding: [10, Math.ceil(margin), 0, 0],
        legend: { show: false },
        cursor: { y: false, points: { show: false }, drag: { x: false } },
        scales: { x: { time: false }, y: { range: [0, top] } },
        axes: [
          {
            ...axis,
            size: 32,
            gap: 10,
            space: unit.space,
            grid: { show: false },
            incrs: unit.incrs,
            values: (_, ticks) => ticks.map(unit.tick),
          },
          {
            ...axis,
            size: 48,
            gap: 10,
            grid: { stroke: colour("line"), width: 1 },
            splits: () => multiples(top, [0, 0.25, 0.5, 0.75, 1]),
            values: (_, ticks) => ticks.map(percent),
          },
        ],
        series,
        bands,
        hooks: {
          drawAxes: [(self) => mark(self, chart.marks)],
          draw: [(self) => label(self, chart.lines)],
          setCursor: [(self) => readOut(self, chart, box)],
        },
      },
      data,
      element,
    );
    plot.over.append(box);
    return plot;
  }

  // A large store's overview comes in two parts. A refresh by <meta> would only scroll to an #anchor.
  // It waits for a reader who is typing, and never sends a refused form again.
  if (document.querySelector("[data-reload]") && location.pathname.endsWith("/")) {
    const timer = setInterval(() => {
      if (document.activeElement.closest("form")) return;
      clearInterval(timer);
      location.reload();
    }, 2000);
  }

  // A canvas follows neither the palette nor the layout, nor waits for a font.
  document.fonts.load(`12px ${FONT}`).finally(() => {
    for (const element of document.querySelectorAll("[data-chart]")) {
      let plot = draw(element);
      new ResizeObserver(() => plot.setSize({ width: element.clientWidth, height: plot.height })).observe(element);
      matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
        plot.destroy();
        plot = draw(element);
      });
    }
  });
})();
