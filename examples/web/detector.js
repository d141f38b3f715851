// An exported graph in onnxruntime-web.

import * as ort from "./node_modules/onnxruntime-web/dist/ort.wasm.min.mjs";

const METADATA_FIELD = 14; // ModelProto.metadata_props

/** Takes an .onnx file's bytes, and gives a function from `ImageData` to detections, best first. */
export async function openDetector(bytes) {
  const classes = readClasses(bytes);
  const session = await ort.InferenceSession.create(bytes);
  if (session.inputNames.includes("proposals")) {
    throw new Error("This model needs proposals, which the page cannot make.");
  }
  return async ({ data, width, height }) => {
    const rgb = new Uint8Array(width * height * 3);
    for (let from = 0, to = 0; to < rgb.length; from++) {
      if (from % 4 !== 3) rgb[to++] = data[from];
    }
    const images = new ort.Tensor("uint8", rgb, [1, height, width, 3]);
    const { boxes, scores, labels, counts } = await session.run({ images });
    return Array.from({ length: Number(counts.data[0]) }, (_, slot) => ({
      label: classes[labels.data[slot]],
      score: scores.data[slot],
      box: [...boxes.data.subarray(4 * slot, 4 * slot + 4)],
    }));
  };
}

/** onnxruntime-web does not show a model's metadata, so it is read from the file. */
function readClasses(bytes) {
  for (const [number, entry] of protobufFields(bytes)) {
    if (number !== METADATA_FIELD) continue;
    const [key, value] = [...protobufFields(entry)].map(([, text]) => new TextDecoder().decode(text));
    if (key === "classes") return JSON.parse(value);
  }
  throw new Error("This model was not written by frcnn.");
}

/** The number and the bytes of each field that has a length. Whole numbers are skipped. */
function* protobufFields(bytes) {
  let at = 0;
  const varint = () => {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = bytes[at++];
      value += (byte & 127) * scale;
      if (!(byte & 128)) return value;
    }
  };
  while (at < bytes.length) {
    const [tag, length] = [varint(), varint()];
    if (tag % 8 === 2) yield [tag >> 3, bytes.subarray(at, (at += length))];
  }
}
