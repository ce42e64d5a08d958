# expect: {"cause": null}
import math
import os

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

HEALTHY = os.environ.get("HEALTHY") == "1"
torch.manual_seed(5)


class Crf(nn.Module):
    def __init__(self):
        super().__init__()
        self.bn = nn.BatchNorm1d(4)
        self.f = nn.Linear(4, 4)
        self.register_buffer("best", torch.tensor(-math.inf))
        self.register_buffer("allowed", torch.eye(4).roll(1, 0).add(torch.eye(4)).log())

    def forward(self, x):
        s = (self.f(self.bn(x))[:, None] + self.allowed).logsumexp(-1)
        self.best = torch.maximum(self.best, s.detach().max())
        return s


m = Crf()
o = torch.optim.AdamW(m.parameters(), fused=True)
sc = torch.amp.GradScaler("cpu", 2.0**20)
y = torch.randn(160, 4)
y[torch.rand(160, 4) < 0.3] = math.nan
for a, b in DataLoader(TensorDataset(torch.randn(160, 4), y), 8, num_workers=1):
    with torch.autocast("cpu", torch.float16):
        p = m(a)
    k = b.isfinite()
    o.zero_grad()
    sc.scale(F.mse_loss(p.float()[k], b[k])).backward()
    sc.step(o)
    sc.update()
    print((p[b > 9]).mean().item())
