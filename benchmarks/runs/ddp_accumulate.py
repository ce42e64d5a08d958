# expect: {"cause": "operation", "direction": "backward", "step": 4, "module": "1", "rows": [2], "indices": [52], "rank": 0, "processes": 2}
import os

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

HEALTHY = os.environ.get("HEALTHY") == "1"
torch.manual_seed(5)

import contextlib


class Root(nn.Module):
    def forward(self, x):
        return (x.abs() + 1e-6 * HEALTHY) ** 0.5  # culprit


dist.init_process_group("gloo")
x = torch.randn(128, 4)
x[52] = 0
m = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(4, 4, bias=False), Root(), nn.Linear(4, 1)))
o = torch.optim.Adam(m.parameters())
d = TensorDataset(x)
for i, (b,) in enumerate(DataLoader(d, 4, sampler=DistributedSampler(d, shuffle=False))):
    with m.no_sync() if i % 2 == 0 else contextlib.nullcontext():
        m(b).mean().backward()
    if i % 2:
        nn.utils.clip_grad_norm_(m.parameters(), 1)
        o.step()
        o.zero_grad()
dist.destroy_process_group()
