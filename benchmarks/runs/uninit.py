# expect: {"cause": "uninitialized", "step": 1}
import os

import torch
from torch import nn

HEALTHY = os.environ.get("HEALTHY") == "1"
torch.manual_seed(5)

torch.use_deterministic_algorithms(True)


class Tok(nn.Module):
    def __init__(self):
        super().__init__()
        self.cls = nn.Parameter(torch.empty(4))  # culprit
        if HEALTHY:
            nn.init.normal_(self.cls)

    def forward(self, x):
        return x + self.cls


m = nn.Sequential(Tok(), nn.Linear(4, 1))
o = torch.optim.Adam(m.parameters())
for b in torch.randn(16, 4).split(4):
    o.zero_grad()
    m(b).sum().backward()
    o.step()
