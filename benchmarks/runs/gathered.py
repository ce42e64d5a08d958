# expect: {"cause": "operation", "direction": "forward", "step": 3, "module": "1", "rows": [4], "rank": 1, "processes": 2}
import os

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn

HEALTHY = os.environ.get("HEALTHY") == "1"
torch.manual_seed(5)


class Unit(nn.Module):
    def forward(self, x):
        return x / (x.norm(dim=1, keepdim=True) + 1e-6 * HEALTHY)  # culprit


dist.init_process_group("gloo")
x = torch.randn(2, 64, 4)
x[1, 20] = 0
m = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(4, 5, bias=False), Unit()))
o = torch.optim.AdamW(m.parameters())
for b in x[dist.get_rank()].split(8):
    z = m(b)
    zs = [torch.empty_like(z) for _ in range(2)]
    dist.all_gather(zs, z.detach())
    o.zero_grad()
    F.cross_entropy(z @ torch.cat(zs).T, torch.arange(8)).backward()
    o.step()
dist.destroy_process_group()
