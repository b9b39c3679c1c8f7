// Score the columns on standard input with the ONNX file that is named.
const ort = require("onnxruntime-node");

const columns = JSON.parse(require("fs").readFileSync(0, "utf8"));
const tensor = (values) => new ort.Tensor(typeof values[0] === "string" ? "string" : "float64", values, [values.length]);

ort.InferenceSession.create(process.argv[2])
  .then((session) => session.run(Object.fromEntries(session.inputNames.map((name) => [name, tensor(columns[name])]))))
  .then(({ reserve }) => console.log(JSON.stringify([...reserve.data])));
