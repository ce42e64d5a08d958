"""Programs on both sides of each rule about library calls, with an input that tells the sides apart in torch.

Each is the body of `forward(self, x, y)`, in a module whose constructor makes `self.head`, a `Linear(3, 3)`
that is the identity, `self.p`, a parameter of 0.5s, and whatever the program gives before a `---`.
"""

ROW = "[[1.0, 2.0, 3.0]]"
FAR = "[[-200.0, 0.0, 200.0]]"
BLANK = "[[0.0, 0.0, 0.0]]"
SHARES = "[[0.0, 0.5, 0.5]]"
TWICE = "[[1.0, 0.0, 0.0], [1.0, 0.0, 0.0], [0.0, 0.0, 0.0]]"
IDENTITY = "torch.eye(3)"
PADDED = "[[[0.0] * 4] * 2], [[0, 0]]"
TANH = "D.TransformedDistribution(D.Normal(x, 1.0), {})"
ENCODER = "nn.TransformerEncoderLayer(4, 2, 4, {})"
SERVED = "self.eval()\nwith torch.no_grad():\n    return self.block(x, src_key_padding_mask=y == 0)"
TWO_GRADIENTS = "\nreturn (torch.autograd.grad(e.sum(), x, create_graph=True)[0] + 1) ** 2"
CTC = "x.log_softmax(-1)[:, None], y.new_tensor([[1, 2]]), y[0], y[1]"

FAILING = {
    "degenerate-decomposition": [
        ("torch.linalg.inv(x.T @ x)", TWICE),
        ("(x @ x.mT / 3).inverse()", TWICE),
        ("torch.linalg.solve(x.t().mm(x) + 1e-6, x)", TWICE),
        ("torch.linalg.solve_ex((x * y).T @ x, x).result", f"{TWICE}, {ROW}"),
        ("c = x - x.mean(0)\nreturn torch.linalg.slogdet(torch.einsum('ni,nj->ij', c, c))[1]", TWICE),
        ("k = torch.cov(x)\nreturn torch.linalg.cholesky(0.5 * (k + k.T))", TWICE),
        ("(x[:, :, None] * x[:, None]).mean(0).logdet()", TWICE),
        ("torch.linalg.cholesky(torch.exp(-torch.cdist(x, x)) + 1e-10 * torch.eye(3))", TWICE),
        ("D.MultivariateNormal(x[0], covariance_matrix=x.T.cov()).log_prob(x)", TWICE),
        ("k = 0\nfor part in x.split(2):\n    k = k + part.T @ part\nreturn k.logdet()", TWICE),
        ("torch.linalg.solve_triangular(torch.linalg.qr(x.detach()).R, x, upper=True)", TWICE),
        ("torch.logdet(self.head(x))", "-torch.eye(3)"),
        ("u, _, v = torch.svd(x)\nreturn u @ v.T", IDENTITY),
        ("torch.linalg.eigh(x.T @ x + 1e-4 * torch.eye(3)).eigenvectors", IDENTITY),
        ("torch.linalg.eig(x)[1].real", IDENTITY),
        ("torch.linalg.qr(self.head(x)).Q", TWICE),
        ("torch.pca_lowrank(x * 2, 2)[2]", "torch.zeros(3, 3)"),
    ],
    "distribution-parameter": [
        ("D.Normal(x, self.head(x)).log_prob(x)", FAR),
        ("D.normal.Normal(x, self.head(x).clamp(max=2).exp()).log_prob(x)", FAR),
        ("D.Laplace(x, scale=x.relu(), validate_args=False).log_prob(x)", FAR),
        ("D.Normal(x.mean(0), x.std(0)).log_prob(x)", TWICE),
        ("D.Gamma(F.softplus(x), 1.0).log_prob(x.abs() + 1)", FAR),
        ("m = x.sigmoid()\nreturn D.Beta(m * 5, (1 - m) * 5).mean", FAR),
        ("D.Poisson(F.relu(x)).log_prob(torch.ones(3))", FAR),
        ("D.NegativeBinomial(5.0, probs=x.sigmoid()).mean", FAR),
        ("D.Bernoulli(self.head(x)).mean", FAR),
        ("D.Categorical(self.head(x)).entropy()", "[[-1.0, 1.0, 1.0]]"),
        ("D.Categorical(probs=x.softmax(-1) * (y > 0)).entropy()", f"{ROW}, {BLANK}"),
        ("D.Categorical(x.softmax(-1) * y).entropy()", f"{ROW}, {BLANK}"),
        ("D.Exponential(y + self.head(x)).mean", f"{FAR}, {ROW}"),
        ("D.Gamma(2.0, 1.0).log_prob(x)", BLANK),
        ("D.Gamma(2.0, 1.0).log_prob(x.diff())", BLANK),
        ("D.Beta(2.0, 2.0).log_prob((x + 1) / 2)", "[[-1.0, 0.0, 0.5]]"),
        ("D.Poisson(x.clamp(1, 9) * (y > 0)).log_prob(torch.ones(3))", f"{ROW}, {BLANK}"),
        ("D.Independent(D.LogNormal(x, 1.0), 1).log_prob(x.clamp(min=0))", FAR),
        ("D.Dirichlet(torch.ones(3) * 2).log_prob(x.softmax(-1))", FAR),
        ("D.Beta(2.0, 2.0).log_prob(x.sigmoid())", FAR),
        (f"d = {TANH.format('D.TanhTransform()')}\nreturn d.log_prob(d.rsample())", FAR),
        (TANH.format("[D.TanhTransform(cache_size=1)]") + ".log_prob(y.clamp(-1, 1))", f"{ROW}, {ROW}"),
    ],
    "loss-input-domain": [
        ("F.kl_div(x.log_softmax(-1), y.log_softmax(-1))", f"{ROW}, {ROW}"),
        ("F.kl_div(y.detach().log_softmax(-1), x.softmax(-1))", f"{FAR}, {ROW}"),
        ("nn.KLDivLoss()(y.log_softmax(-1), self.head(x).softmax(-1))", f"{FAR}, {ROW}"),
        ("F.kl_div(x, y.masked_fill(y < 0, -math.inf), log_target=True)", f"{ROW}, {FAR}"),
        ("F.cross_entropy(x.masked_fill(x < 0, -math.inf), y, label_smoothing=0.1)", f"{FAR}, [2]"),
        ("F.cross_entropy(x.masked_fill(x < 0, -math.inf), y.softmax(-1))", f"{FAR}, {FAR}"),
        ("F.binary_cross_entropy_with_logits(x.masked_fill(x < 0, -math.inf), y)", f"{FAR}, {SHARES}"),
        ("F.cross_entropy(x.clone().fill_diagonal_(-math.inf), y, label_smoothing=0.1)", f"{ROW}, [2]"),
        (
            "F.kl_div(x, torch.full_like(x, -math.inf).scatter(1, y, 0).log_softmax(1), log_target=True)",
            f"{ROW}, [[0]]",
        ),
        (
            "a = (x / 2).log_softmax(-1)\nreturn F.kl_div(y.log_softmax(-1), (x / 2).softmax(-1)) + a",
            f"{FAR}, {ROW}",
        ),
        ("F.binary_cross_entropy(self.head(x), y)", f"{ROW}, {SHARES}"),
        ("F.binary_cross_entropy(x.tanh(), y)", f"{FAR}, {SHARES}"),
        ("F.binary_cross_entropy(x.sigmoid(), self.head(y).sigmoid())", f"{FAR}, {ROW}"),
        ("F.binary_cross_entropy(x.half().sigmoid(), y.detach().half())", f"{FAR}, {SHARES}"),
        ("F.poisson_nll_loss(self.head(x), y, log_input=False)", f"{FAR}, {ROW}"),
        ("nn.PoissonNLLLoss()(F.softplus(x), y)", f"{FAR}, {ROW}"),
        ("F.poisson_nll_loss(x.relu(), y, log_input=False, eps=0)", f"{FAR}, {ROW}"),
        ("F.gaussian_nll_loss(x, y, self.head(x))", f"{FAR}, {ROW}"),
        ("F.gaussian_nll_loss(x, y, x.relu(), eps=0.0)", f"{FAR}, {ROW}"),
        ("F.gaussian_nll_loss(x.half(), y.half(), F.softplus(x.half()))", f"{FAR}, {ROW}"),
        (f"F.ctc_loss({CTC})", f"{ROW}, [[1], [2]]"),
        (f"self.loss = nn.CTCLoss()\n---\nself.loss({CTC})", f"{ROW}, [[1], [2]]"),
        (
            f"e = F.ctc_loss({CTC}, reduction='none')\nreturn torch.where(e.isinf(), 0, e)",
            f"{ROW}, [[1], [2]]",
        ),
    ],
    "power-gradient": [
        ("x.abs() ** self.p", BLANK),
        ("x.clamp(min=0).pow(self.head(y).sigmoid())", f"{BLANK}, {BLANK}"),
        ("(self.head(x) + 1e-6) ** self.p", FAR),
        ("self.gamma = 0.25\n---\n(1 - x.softmax(-1)) ** self.gamma", FAR),
        (
            "e = F.binary_cross_entropy_with_logits(x, x.detach().sigmoid(), reduction='none')\n"
            "return (1 - (-e).exp()).pow(0.5)",
            FAR,
        ),
    ],
    "second-derivative": [
        ("e = x.norm(dim=-1) ** 2" + TWO_GRADIENTS, BLANK),
        ("e = torch.linalg.norm(x - y, 2, -1, True).clamp_min(1e-6)" + TWO_GRADIENTS, f"{ROW}, {ROW}"),
        ("e = F.normalize(x)" + TWO_GRADIENTS, BLANK),
        ("e = F.cosine_similarity(x, y)" + TWO_GRADIENTS, f"{BLANK}, {ROW}"),
        ("e = torch.dist(x, y)" + TWO_GRADIENTS, f"{ROW}, {ROW}"),
        ("e = x.abs() ** 1.5" + TWO_GRADIENTS, BLANK),
    ],
    "masked-softmax": [
        (
            "self.block = nn.MultiheadAttention(4, 2, batch_first=True)\n---\n"
            "self.block(x, x, x, key_padding_mask=y == 0)[0]",
            PADDED,
        ),
        (
            "self.blocks = nn.ModuleList([nn.MultiheadAttention(4, 2) for _ in range(2)])\n---\n"
            "for block in self.blocks:\n    x, _ = block(x, x, x, key_padding_mask=~y.T.bool())\nreturn x",
            PADDED,
        ),
        (
            "self.block = nn.MultiheadAttention(4, 2, batch_first=True)\n---\n"
            "return self.block(x, x, x, y)[0].masked_fill(y.all(-1), 0)",
            "torch.ones(1, 2, 4), [[True, True]]",
        ),
        (f"self.block = {ENCODER.format('batch_first=True')}\n---\n{SERVED}", PADDED),
        (
            f"self.block = nn.TransformerEncoder({ENCODER.format('batch_first=True, norm_first=True')}, 1)\n"
            f"---\n{SERVED}",
            PADDED,
        ),
        ("(x + torch.where(y > 0, 0.0, -math.inf)).softmax(-1).masked_fill(y <= 0, 0)", f"{ROW}, {BLANK}"),
        ("x.masked_fill(y == 0, -math.inf).logsumexp(-1)", f"{ROW}, {BLANK}"),
        ("D.Categorical(logits=x.masked_fill(y == 0, -math.inf)).entropy()", f"{ROW}, {BLANK}"),
        ("m = y == 0\nm[:, 0] = True\nreturn x.masked_fill(m, -math.inf).softmax(-1)", f"{ROW}, {BLANK}"),
    ],
    "empty-mean": [
        ("x[torch.where(y > 0)[0]].mean()", f"{ROW}, [0]"),
        ("F.cross_entropy(x, y, weight=torch.tensor([0.0, 1.0, 1.0]))", f"{ROW}, [0]"),
        ("F.cross_entropy(x, y.masked_fill(x.softmax(-1).amax(-1) < 0.95, -100))", f"{ROW}, [0]"),
        (
            "sum(F.cross_entropy(a, b, ignore_index=-100) for a, b in zip(x.split(1), y.split(1)))",
            f"{ROW}, [-100]",
        ),
    ],
    "uninitialized-tensor": [
        ("x.new(1, 3) + x", ROW),
        ("out = x.new_empty(1, 3)\nout[0] += x[0]\nreturn out", ROW),
        ("h = x.new(x.size(1))\nfor row in x:\n    h = torch.tanh(row + h)\nreturn h", ROW),
        ("out = torch.empty_like(x)\nout[x > 0] = 1.0\nreturn out * x", FAR),
        ("self.head(torch.empty(1, 3))", ROW),
        (
            "self.register_buffer('total', torch.empty(3))\n---\nself.total.mul_(0.9).add_(x[0].detach())\n"
            "return self.total",
            ROW,
        ),
        (
            "self.w = nn.Parameter(torch.empty(3))\nself.v = nn.Parameter(torch.empty(3))\n"
            "if self.training:\n"
            "    nn.init.ones_(self.w)\nelse:\n    nn.init.zeros_(self.w)\n    nn.init.zeros_(self.v)\n---\n"
            "x * self.w * self.v",
            ROW,
        ),
        ("layer = nn.utils.skip_init(nn.Linear, 3, 3)\nnn.init.eye_(layer.weight)\nreturn layer(x)", ROW),
        ("layer = nn.Linear(3, 3, device='meta').to_empty(device='cpu')\nreturn layer(x)", ROW),
        (
            "layer = nn.Linear(3, 3, device='meta')\nlayer.to_empty(device='cpu')\n"
            "layer.load_state_dict({'weight': torch.eye(3)}, strict=False)\nreturn layer(x)",
            ROW,
        ),
    ],
}

SOUND = [
    ("torch.linalg.inv(x.T @ x + 1e-3 * torch.eye(3))", TWICE),
    ("k = x.T @ x\nk.diagonal().add_(1e-3)\nreturn k.inverse()", TWICE),
    ("k = x.T @ x\nk[range(3), range(3)] += 1e-3\nreturn k.inverse()", TWICE),
    ("torch.linalg.inv(x.T @ x + y)", f"{TWICE}, {IDENTITY}"),
    ("torch.linalg.inv(x.T @ x + 0.1 * y)", f"{TWICE}, {IDENTITY}"),
    ("torch.linalg.pinv(x.T @ x)", TWICE),
    ("r = x.tril(-1) + torch.eye(3)\nreturn torch.logdet(r @ r.T)", TWICE),
    ("k = x.T @ x\nreturn k.inverse() if torch.linalg.matrix_rank(k) == 3 else k", TWICE),
    ("try:\n    return torch.linalg.cholesky(x.T @ x)\nexcept RuntimeError:\n    return x", TWICE),
    ("r, info = torch.linalg.cholesky_ex(x.T @ x)\nreturn x if info.any() else r", TWICE),
    ("torch.linalg.svd(x).S", IDENTITY),
    ("u, s, vh = torch.linalg.svd(x)\nreturn s + (u > 0)", IDENTITY),
    ("values, _ = torch.linalg.eigh(x)\nreturn values", IDENTITY),
    ("torch.linalg.eigh(x.detach())[1] @ x", IDENTITY),
    ("torch.linalg.eigh(x + 1e-3 * torch.diag(torch.arange(3.0)))[1]", IDENTITY),
    ("torch.linalg.svd(x + 1e-3 * torch.randn_like(x)).U", IDENTITY),
    ("D.Normal(x, F.softplus(self.head(x)) + 1e-3).log_prob(x)", FAR),
    ("D.Normal(x, self.head(x).clamp(-5, 2).exp()).log_prob(x)", FAR),
    ("D.Normal(x, self.p.exp()).log_prob(x)", FAR),
    ("D.Categorical(probs=x.softmax(-1)).entropy()", FAR),
    ("D.Bernoulli(x.sigmoid()).log_prob(torch.ones(3))", FAR),
    ("D.Bernoulli(logits=self.head(x)).entropy()", FAR),
    ("D.Gamma(2.0, 1.0).log_prob(x.detach()).masked_fill(x == 0, 0)", BLANK),
    ("d = D.Beta(2.0, 2.0)\nreturn d.log_prob(d.sample())", ROW),
    (f"d = {TANH.format('D.TanhTransform(cache_size=1)')}\nreturn d.log_prob(d.rsample())", FAR),
    ("F.kl_div(x.log_softmax(-1), y.detach().softmax(-1))", f"{FAR}, {FAR}"),
    ("F.kl_div(y.detach().log_softmax(-1), x.log_softmax(-1), log_target=True)", f"{FAR}, {FAR}"),
    ("F.cross_entropy(x.masked_fill(x < 0, -math.inf), y)", f"{FAR}, [2]"),
    ("F.binary_cross_entropy(self.head(x).sigmoid(), y.detach())", f"{FAR}, {SHARES}"),
    ("F.poisson_nll_loss(F.softplus(x), y, log_input=False)", f"{FAR}, {ROW}"),
    ("F.gaussian_nll_loss(x, y, x.relu())", f"{FAR}, {ROW}"),
    (f"F.ctc_loss({CTC}, zero_infinity=True)", f"{ROW}, [[1], [2]]"),
    (f"e = F.ctc_loss({CTC})\nreturn e if e.isfinite() else x", f"{ROW}, [[1], [2]]"),
    ("x.clamp(min=1e-6).pow(self.p).mean(0).pow(1 / self.p)", BLANK),
    ("x.abs() ** (1 + F.softplus(self.p))", BLANK),
    ("x.relu() ** self.p", BLANK),
    ("(1 - x.softmax(-1)) ** 2.0", FAR),
    ("x.norm(dim=-1)", BLANK),
    ("e = x.norm(p=1, dim=-1) * x.sum()" + TWO_GRADIENTS, BLANK),
    ("e = x.detach().norm(dim=-1) * x.square().sum()" + TWO_GRADIENTS, BLANK),
    ("torch.autograd.grad(x.norm(), x)[0]", BLANK),
    ("(torch.autograd.grad((x * x).sum(), x, create_graph=True)[0].norm(dim=1) - 1) ** 2", BLANK),
    (
        "self.block = nn.MultiheadAttention(4, 2, batch_first=True)\n---\n"
        "self.block(x, x, x, key_padding_mask=y == 0, need_weights=False)[0]",
        PADDED,
    ),
    (
        "self.block = nn.MultiheadAttention(4, 2, batch_first=True, add_zero_attn=True)\n---\n"
        "self.block(x, x, x, y == 0)[0]",
        PADDED,
    ),
    (
        f"self.block = {ENCODER.format('batch_first=True')}\n---\nself.block(x, src_key_padding_mask=y == 0)",
        PADDED,
    ),
    (
        f"self.block = nn.TransformerEncoder({ENCODER.format('batch_first=True')}, 1)\n---\n{SERVED}",
        "torch.ones(2, 2, 4), [[1, 0], [0, 0]]",
    ),
    ("x.masked_fill(y == 0, -math.inf).softmax(-1).masked_fill(y == 0, 0)", f"{ROW}, {BLANK}"),
    *(
        (f"m = y == 0\n{mending}\nreturn x.masked_fill(m, -math.inf).softmax(-1)", f"{ROW}, {BLANK}")
        for mending in (
            "m[:, 0] = False",
            "m = m & ~m.all(-1, keepdim=True)",
            "m[m.all(-1)] = False",
            "m = F.pad(m[:, 1:], (1, 0), value=False)",
            "m = torch.cat([m.new_zeros(1, 1), m[:, 1:]], 1)",
            "m = ~(~m | torch.eye(1, 3, dtype=torch.bool))",
            "m.fill_diagonal_(False)",
            "m = torch.cdist(y, y) > 3.0",
            "m = y.T != y",
            "m = torch.arange(3) >= y.sum(-1).clamp(min=1)[:, None]",
        )
    ),
    ("at = torch.nonzero(y > 0).flatten()\nreturn x[at].mean() if at.numel() else x", f"{ROW}, [0]"),
    ("x if (y == -1).all() else F.cross_entropy(x, y, ignore_index=-1)", f"{ROW}, [-1]"),
    ("x.new(1, 3).zero_() + x.new([1.0])", ROW),
    ("out = torch.empty_like(x)\nout[x > 0] = 1.0\nout[x <= 0] = 0.0\nreturn out * x", FAR),
    (
        "self.register_buffer('total', torch.empty(3))\nself.total.zero_()\n---\nself.total.add_(1)\n"
        "return self.total",
        ROW,
    ),
    (
        "self.w = nn.Parameter(torch.empty(3))\nif self.training:\n    nn.init.ones_(self.w)\nelse:\n"
        "    nn.init.zeros_(self.w)\n---\nx * self.w",
        ROW,
    ),
    (
        "layer = nn.utils.skip_init(nn.Linear, 3, 3, bias=False)\nnn.init.eye_(layer.weight)\n"
        "return layer(x)",
        ROW,
    ),
    (
        "layer = nn.Linear(3, 3, device='meta').to_empty(device='cpu')\nlayer.reset_parameters()\n"
        "return layer(x)",
        ROW,
    ),
]

NOT_SHOWN = [
    "torch.inverse(x)",
    "torch.linalg.solve(x, y)",
    "torch.inverse(x @ y @ x.T)",
    "y.new('RGB', x.shape) + 1",
    "D.Normal(x, y).log_prob(x)",
    "D.Normal(x, y.exp()).log_prob(x)",
    "D.Normal(x, (0.5 * self.head(y)).clamp(max=2).exp()).rsample()",
    "D.Normal(x, F.softplus(y)).rsample()",
    "D.Beta(self.p.sigmoid(), 1.0).entropy()",
    "D.Categorical(x).sample()",
    "F.kl_div(x, y)",
    "F.kl_div(x.log_softmax(-1), y.softmax(-1))",
    "F.binary_cross_entropy(x, y)",
    "F.gaussian_nll_loss(x, x, y)",
    "F.cross_entropy(x, y.masked_fill(y == 0, -100))",
    "x ** y",
    "self.block = nn.MultiheadAttention(4, 2)\n---\nself.block(x, x, x, key_padding_mask=y)[0]",
]
"""They can fail, but only on what a caller is presumed not to pass."""
