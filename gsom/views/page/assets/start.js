// Wires the controls, and draws the page for the first time.
fillChoices(byId("colour"), colourBy);
fillChoices(byId("add-plane"), (field) => field && setPlanes([field, ...state.planes]));
byId("clear").onclick = () => (clearSelection(), stage.overlay.focus({ preventScroll: true }));
byId("count").max = page.cuts.length - 1;
byId("count").oninput = () => setCut(page.cuts[byId("count").value]);

// A cluster's number means another cluster after the count moves, but the selection stays.
on("cut", () => {
  if (!state.picked?.title?.startsWith("Cluster ")) return;
  state.picked.title = "";
  refreshSelection();
});

// Buttons in the model's own section. data-pick is { key: value } for the rows to select.
const pickers = document.querySelectorAll("[data-pick]");
for (const button of document.querySelectorAll("[data-pick], [data-colour]")) {
  button.onclick = (event) => {
    const { pick, colour, title } = button.dataset;
    if (colour) colourBy(fields.get(colour));
    if (pick) {
      const tests = Object.entries(JSON.parse(pick)).map(([key, value]) => [fields.get(key).rows, value]);
      pickRows((row) => tests.every(([values, value]) => values[row] === value), title, event);
    }
    byId("stage").scrollIntoView({ block: "nearest" });
  };
}
on("selection", () => pickers.forEach((button) => button.setAttribute("aria-pressed", button.dataset.title === state.picked?.title)));

setCut(page.cuts.find((cut) => cut.clusters.length === page.clusterCount));
if (rows) startTable();
setPlanes(state.planes);
showAllPlanes();
emit("look");
showSelection();
new ResizeObserver(() => (drawStage(), emit("resize"))).observe(stage.canvas);

// One column at a time, so that the first selection finds them ready and the page never stalls.
(function countNext(place) {
  if (place < comparedFields.length) setTimeout(() => (overall(comparedFields[place]), countNext(place + 1)));
})(0);
