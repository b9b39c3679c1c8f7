"""Any model as an ONNX file, which runtimes in most languages can score."""
