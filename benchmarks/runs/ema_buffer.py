# expect: {"cause": "operation", "direction": "forward", "step": 11, "module": "whiten"}
import os

import torch
from torch import nn

HEALTHY = os.environ.get("HEALTHY") == "1"
torch.manual_seed(5)


class Whiten(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("var", torch.ones(4))

    def forward(self, x):
        if len(x) > 1 or not HEALTHY:
            spread = x.detach().var(0)  # culprit
            self.var = 0.9 * self.var + 0.1 * spread
        return x


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.a = nn.Linear(4, 4)
        self.whiten = Whiten()

    def forward(self, x):
        return self.whiten(self.a(x))


m = Net()
o = torch.optim.Adam(m.parameters())
for b in torch.randn(81, 4).split(8):
    o.zero_grad()
    m(b).square().mean().backward()
    o.step()
