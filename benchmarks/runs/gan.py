# expect: {"cause": "operation", "direction": "forward", "module": "judge", "rows": [6]}
import os

import torch
from torch import nn

HEALTHY = os.environ.get("HEALTHY") == "1"
torch.manual_seed(5)


class Judge(nn.Module):
    def forward(self, logit):
        return -torch.log(1 - logit.sigmoid() + 1e-6 * HEALTHY).mean()  # culprit


class Critic(nn.Module):
    def __init__(self):
        super().__init__()
        self.f = nn.Linear(2, 1)
        self.judge = Judge()

    def forward(self, x):
        return self.judge(self.f(x).abs())


g, d = nn.Linear(2, 2), Critic()
og, od = torch.optim.Adam(g.parameters()), torch.optim.Adam(d.parameters())
z = torch.randn(80, 2)
z[46] = 1e4
for b in z.split(8):
    fake = g(b)
    od.zero_grad()
    d(fake.detach()).backward()
    od.step()
    og.zero_grad()
    (-d(fake)).backward()
    og.step()
