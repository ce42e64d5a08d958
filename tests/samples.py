"""Small modules with one known finding each."""

import json

CLEAN = "import torch\n\n\ndef double(x):\n    return torch.add(x, x)\n"

LOG = "import torch\n\n\ndef entropy(x):\n    return torch.log(x)\n"
"""TL103 at 5:12, of medium confidence, with an unsafe fix."""
LOG_FIXED = LOG.replace("log(x)", "log(x.clamp_min(1e-12))")

LOGGED = "import torch\n\n\ndef show(x, writer):\n    writer.add_scalar('h', torch.log(x).sum())\n"
"""TL103 at 5:28, of low confidence."""

SOFTMAX = "import torch\n\n\ndef scores(x):\n    return torch.log(torch.softmax(x, dim=-1))\n"
"""TL202 at 5:12, of high confidence, with a safe fix."""
SOFTMAX_FIXED = SOFTMAX.replace("log(torch.softmax(x, dim=-1))", "log_softmax(x, dim=-1)")

ROOT = "import torch\n\n\ndef rmse(a, b):\n    error = (a - b) ** 2\n    return torch.sqrt(error.mean())\n"
"""TL101 at 6:12, of high confidence, with evidence in row 5."""

HEAD = "import torch\n\n\ndef probabilities(x):\n    return torch.softmax(x, dim=-1)\n"
SAFE_HEAD = HEAD.replace("torch.softmax(x, dim=-1)", "torch.softmax(x, dim=-1) + 1")
USES_HEAD = (
    "import torch\nfrom head import probabilities\n\n\ndef loss(x):\n    return torch.log(probabilities(x))\n"
)
"""TL202 at 6:12 beside `HEAD` as head.py, and nothing beside `SAFE_HEAD`."""


def notebook(*cells, language="python"):
    """As Jupyter saves it. A cell is code unless it is given as a dictionary."""
    saved = {
        "cells": [
            {"id": f"c{number}", "metadata": {}}
            | (
                cell
                if isinstance(cell, dict)
                else {
                    "cell_type": "code",
                    "execution_count": number,
                    "outputs": [{"name": "stdout", "output_type": "stream", "text": ["é torch.log(x)\n"]}],
                    "source": cell.splitlines(keepends=True),
                }
            )
            for number, cell in enumerate(cells, 1)
        ],
        "metadata": {"kernelspec": {"display_name": language, "language": language, "name": language}},
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    return json.dumps(saved, indent=1, sort_keys=True, ensure_ascii=False) + "\n"
