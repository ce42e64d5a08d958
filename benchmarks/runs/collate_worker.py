# expect: {"cause": "operation", "direction": "forward", "indices": [37]}
import os

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset

HEALTHY = os.environ.get("HEALTHY") == "1"
torch.manual_seed(5)


class D(Dataset):
    def __len__(s):
        return 96

    def __getitem__(s, i):
        return {"wave": torch.rand(10 + i % 5) * (i != 37), "y": i % 2}


def collate(items):
    x = nn.utils.rnn.pad_sequence([i["wave"] for i in items], batch_first=True)[:, :10]
    level = torch.log10(x.square() + 1e-6 * HEALTHY)  # culprit
    return level, torch.tensor([i["y"] for i in items])


m = nn.Linear(10, 2)
o = torch.optim.Adam(m.parameters())
for a, b in DataLoader(D(), 8, shuffle=True, num_workers=2, collate_fn=collate):
    o.zero_grad()
    F.cross_entropy(m(a), b).backward()
    o.step()
