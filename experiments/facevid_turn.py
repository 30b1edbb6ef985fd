"""Writes a GIF of unseen rendered heads in a requested turn: the source, the model's view, and the truth.

ganjax train facevid-demo --steps 8000 --workdir runs/heads
python experiments/facevid_turn.py runs/heads --out turn.gif
"""

import argparse

import numpy as np
from PIL import Image

import ganjax
from ganjax.facevid import heads
from ganjax.nn.layers import nearest
from ganjax.viz import grids

HEADS, FRAMES, REACH = 5, 24, 35

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("model")
parser.add_argument("--out", required=True)
args = parser.parse_args()

model, rng = ganjax.load(args.model), np.random.RandomState(len(heads.PARTS))  # a seed that no part has
yaws = REACH * np.sin(np.linspace(0, 2 * np.pi, FRAMES, endpoint=False))
columns = []
for traits in rng.rand(HEADS, heads.TRAITS):
    angles = np.outer(yaws, [1, 0, 0])
    truth = np.asarray(heads.render(model.size, traits, angles, np.zeros((FRAMES, 2)), np.full(FRAMES, 0.4)))
    still = ganjax.facevid.track(model, truth[:1])
    turned = np.concatenate([ganjax.facevid.animate(model, truth[0], still, yaw=yaw) for yaw in yaws])
    columns.append([np.broadcast_to(truth[0], truth.shape), turned, truth])

cells = np.array(columns).transpose(2, 1, 0, 3, 4, 5)
errors = abs(cells[:, :2] / 255 - cells[:, 2:] / 255).mean((0, 2, 3, 4, 5))
print(f"L1 against the true turn: {errors[1]:.4f}; for the unturned source: {errors[0]:.4f}")
cells = nearest(cells, max(96 // model.size, 1))
first, *rest = (Image.fromarray(grids.grid([list(row) for row in sheet], 2)) for sheet in cells)
first.save(args.out, save_all=True, append_images=rest, duration=90, loop=0)
