# expect: {"cause": "operation", "direction": "backward", "step": 6, "module": "1", "rows": [1], "rank": 1, "processes": 2}
import os

import torch
import torch.distributed as dist
from torch import nn

HEALTHY = os.environ.get("HEALTHY") == "1"
torch.manual_seed(5)

from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard


class Root(nn.Module):
    def forward(self, x):
        return (x.square().sum(1, True) + 1e-6 * HEALTHY).sqrt()  # culprit


dist.init_process_group("gloo")
mesh = init_device_mesh("cpu", (2,))
x = torch.randn(2, 64, 4)
x[1, 41] = 0
m = nn.Sequential(nn.Linear(4, 5, bias=False), Root(), nn.Linear(1, 3))
for p in (m[0], m[2], m):
    fully_shard(p, mesh=mesh)
o = torch.optim.AdamW(m.parameters())
for b in x[dist.get_rank()].split(8):
    o.zero_grad()
    m(b).mean().backward()
    nn.utils.clip_grad_norm_(m.parameters(), 1)
    o.step()
dist.destroy_process_group()
