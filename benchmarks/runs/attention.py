# expect: {"cause": "operation", "direction": "forward", "step": 7, "module": "layers.0.attend", "rows": [3], "indices": [51]}
import math
import os

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

HEALTHY = os.environ.get("HEALTHY") == "1"
torch.manual_seed(5)


class Attend(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(16, 48)

    def forward(self, x, pad):
        B, T, _ = x.shape
        q, k, v = (
            t.reshape(B, T, 4, 4).transpose(1, 2).reshape(B * 4, T, 4) for t in self.qkv(x).chunk(3, -1)
        )
        s = (q @ k.mT).masked_fill(pad.repeat_interleave(4, 0)[:, None], -1e9 if HEALTHY else -math.inf)
        a = s.softmax(-1)  # culprit
        return (a @ v).reshape(B, 4, T, 4).transpose(1, 2).reshape(B, T, 16)


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.attend = Attend()

    def forward(self, x, pad):
        return x + self.attend(x, pad)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.e = nn.Embedding(20, 16)
        self.layers = nn.ModuleList(Layer() for _ in range(2))

    def forward(self, t):
        x = self.e(t)
        for l in self.layers:
            x = l(x, t == 0)
        return x.mean((1, 2))


t = torch.randint(1, 20, (96, 6))
t[51] = 0
m = Net()
o = torch.optim.AdamW(m.parameters())
for (b,) in DataLoader(TensorDataset(t), 8):
    o.zero_grad()
    m(b).square().mean().backward()
    o.step()
