# expect: {"cause": "data", "step": 9, "rows": [5], "indices": [69]}
import os

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset

HEALTHY = os.environ.get("HEALTHY") == "1"
torch.manual_seed(5)


class D(Dataset):
    def __len__(s):
        return 128

    def __getitem__(s, i):
        return np.ones(4, "f") * i / 128, float("nan") if i == 69 and not HEALTHY else 1.0


m = nn.Linear(4, 1)
o = torch.optim.Adam(m.parameters())
for a, b in DataLoader(D(), 8, num_workers=2):
    o.zero_grad()
    F.smooth_l1_loss(m(a), b.float().view(-1, 1)).backward()
    o.step()
