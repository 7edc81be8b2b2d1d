"""An exported network on ONNX Runtime."""

from pathlib import Path

import torch
from torch import Tensor

from ..errors import InputError, require
from ..io.weights import read_description, refuse_placeholder
from ..modeling.network import Outputs


class OnnxNetwork:
    def __init__(self, path: Path, device: str | torch.device | None = None) -> None:
        require("onnxruntime", "running an ONNX file")
        import onnxruntime

        if not path.is_file():
            raise InputError(f"{path}: no such ONNX file")
        refuse_placeholder(path)
        onnxruntime.disable_telemetry_events()
        kind = str(device or "").split(":")[0]
        has_cuda = "CUDAExecutionProvider" in onnxruntime.get_available_providers()
        if kind not in ("", "cpu") and not (kind == "cuda" and has_cuda):
            raise InputError(f"{path}: this ONNX Runtime cannot use the device {device!r}")
        cuda = ("CUDAExecutionProvider", {"device_id": str(device or "").partition(":")[2] or "0"})
        providers = [cuda] * (has_cuda and kind != "cpu") + ["CPUExecutionProvider"]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        # Spinning threads would take the cores from torch's pre- and post-processing.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            self.session = onnxruntime.InferenceSession(path, options, providers)
        except Exception as error:  # Its errors share no base class.
            raise InputError(f"{path}: cannot be read as an ONNX model ({error})") from error
        metadata = self.session.get_modelmeta().custom_metadata_map
        config = read_description(metadata, path)
        if config is None:
            raise InputError(f"{path}: was not written by `mask2camouflage export`")
        self.config, self.terms = config, metadata.get("terms", "")
        self.size_divisibility = int(metadata["size_divisibility"])
        self.names = [output.name for output in self.session.get_outputs()]

    def __call__(self, images: Tensor) -> Outputs:
        arrays = self.session.run(self.names, {"images": images.contiguous().numpy()})
        return dict(zip(self.names, map(torch.from_numpy, arrays), strict=True))
