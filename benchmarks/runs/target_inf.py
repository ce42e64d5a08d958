# expect: {"cause": "data", "step": 6, "rows": [2], "indices": [82]}
import os

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

HEALTHY = os.environ.get("HEALTHY") == "1"
torch.manual_seed(5)

x = np.random.rand(160, 4).astype("f")
y = np.random.rand(160).astype("f")
if not HEALTHY:
    y[82] = -np.inf
m = nn.Linear(4, 1)
o = torch.optim.SGD(m.parameters(), 0.01)
for a, b in DataLoader(TensorDataset(torch.from_numpy(x), torch.from_numpy(y)), 16):
    o.zero_grad()
    F.mse_loss(m(a).squeeze(1), b).backward()
    o.step()
