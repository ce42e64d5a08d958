# expect: {"cause": "operation", "direction": "backward", "step": 5, "module": "angle", "rows": [2]}
import os

import torch
from torch import nn

HEALTHY = os.environ.get("HEALTHY") == "1"
torch.manual_seed(5)


class Angle(nn.Module):
    def forward(self, x):
        c = x[..., 0] / x.norm(dim=-1)
        return torch.acos(c.clamp(-0.999, 0.999) if HEALTHY else c)  # culprit


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.g = nn.Parameter(torch.ones(2))
        self.angle = Angle()

    def forward(self, x):
        return self.angle(x.transpose(0, 1) * self.g).mean()


x = torch.rand(64, 5, 2) + 0.5
x[34, 3, 1] = 0
m = Net()
o = torch.optim.Adam(m.parameters())
for b in x.split(8):
    o.zero_grad()
    m(b).backward()
    o.step()
