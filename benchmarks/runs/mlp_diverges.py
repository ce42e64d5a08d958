# expect: {"cause": "divergence"}
import os

import torch
import torch.nn.functional as F
from torch import nn

HEALTHY = os.environ.get("HEALTHY") == "1"
torch.manual_seed(5)

m = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 1))
o = torch.optim.SGD(m.parameters(), 0.002, momentum=0.9)
s = torch.optim.lr_scheduler.ExponentialLR(o, 1 if HEALTHY else 1.05)
for _ in range(200):
    x = torch.randn(32, 8)
    o.zero_grad()
    F.mse_loss(m(x), x.sum(1, True)).backward()
    o.step()
    s.step()
