# expect: {"cause": "operation", "step": 1}
import os

import torch
from torch import nn

HEALTHY = os.environ.get("HEALTHY") == "1"
torch.manual_seed(5)

m = nn.Sequential(nn.Embedding(50, 4), nn.Linear(4, 1)).half()
o = torch.optim.Adam(m.parameters(), eps=1e-3 if HEALTHY else 1e-8)
for b in torch.randint(50, (32,)).split(4):
    o.zero_grad()
    m(b).float().sum().backward()
    o.step()  # culprit
