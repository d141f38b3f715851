// The form, the picture and the table. Names from files are only ever set as text.

import { openDetector } from "./detector.js";

const BUNDLED = "../../weights/voc-compact.onnx";

const $ = (selector) => document.querySelector(selector);
const canvas = $("canvas");
const context = canvas.getContext("2d", { willReadFrequently: true });
let opened = null; // The model file in use, and its detector.
let queue = Promise.resolve(); // A session takes one run at a time.

async function bundledModel() {
  const reply = await fetch(BUNDLED);
  if (!reply.ok) throw new Error("The bundled model is not being served. Choose an .onnx file.");
  return reply;
}

async function detectorFor(file) {
  if (!opened || opened.file !== file) {
    const bytes = await (file ?? (await bundledModel())).arrayBuffer();
    opened = { file, detect: await openDetector(new Uint8Array(bytes)) };
  }
  return opened.detect;
}

async function drawPhoto(file) {
  const photo = await createImageBitmap(file, { colorSpaceConversion: "none" });
  [canvas.width, canvas.height] = [photo.width, photo.height];
  context.fillStyle = "white";
  context.fillRect(0, 0, photo.width, photo.height);
  context.drawImage(photo, 0, 0);
  return context.getImageData(0, 0, photo.width, photo.height);
}

function drawBox({ label, score, box: [x1, y1, x2, y2] }) {
  const size = Math.max(canvas.width, canvas.height, 400) / 36;
  const text = ` ${label} ${score.toFixed(2)} `;
  context.font = `${size}px sans-serif`;
  context.lineWidth = size / 7;
  context.strokeStyle = context.fillStyle = "#ffd400";
  context.strokeRect(x1, y1, x2 - x1, y2 - y1);
  context.fillRect(x1, y1, context.measureText(text).width, 1.3 * size);
  context.fillStyle = "black";
  context.fillText(text, x1, y1 + size);
}

function tableRow({ label, score, box }) {
  const row = document.createElement("tr");
  for (const text of [label, score.toFixed(3), ...box.map((side) => side.toFixed(1))]) {
    row.insertCell().textContent = text;
  }
  return row;
}

async function update() {
  const [photo] = $("#photo").files;
  if (!photo) return;
  $("#result").hidden = true;
  $("#status").textContent = "Detecting…";
  try {
    const detect = await detectorFor($("#model").files[0]);
    const least = Number($("#score").value);
    const found = (await detect(await drawPhoto(photo))).filter(({ score }) => score >= least);
    found.toReversed().forEach(drawBox);
    $("tbody").replaceChildren(...found.map(tableRow));
    $("#result").hidden = false;
    $("#status").textContent = `Found ${found.length} in ${photo.name}.`;
  } catch (error) {
    $("#status").textContent = `Failed: ${error.message ?? error}`;
  }
}

$("form").addEventListener("change", () => (queue = queue.then(update)));
$("form").addEventListener("submit", (event) => event.preventDefault());
