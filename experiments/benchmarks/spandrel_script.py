"""The script that a spandrel user writes to upscale a folder: spandrel_script.py MODEL FOLDER OUT."""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from spandrel import ModelLoader

device, dtype = ("cuda", torch.float16) if torch.cuda.is_available() else ("cpu", torch.float32)
model_file, folder, out = map(Path, sys.argv[1:])
model = ModelLoader().load_from_file(model_file).to(device, dtype).eval()
out.mkdir(exist_ok=True)
for path in sorted(folder.iterdir()):
    x = torch.from_numpy(np.array(Image.open(path).convert("RGB"))).to(device).permute(2, 0, 1)[None]
    y = model((x.to(dtype) / 255).contiguous())[0].clamp(0, 1).mul(255).round().byte()
    Image.fromarray(y.permute(1, 2, 0).cpu().numpy()).save(out / f"{path.stem}.png")
