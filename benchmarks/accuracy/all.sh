#!/bin/sh
# Every score in docs/accuracy.md, for the `torchlint` on PATH. Needs torch, and pip to fetch the packages.
set -eu
cd "$(dirname "$0")"

python score.py cases ../../tests/cases
python score.py fixes ../../tests/cases
python score.py fixes ../../tests/cases/rewrites
python score.py sites sites.tsv
python score.py history history.tsv
python high.py sites.tsv
python high.py packages.tsv
