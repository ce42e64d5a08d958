#!/bin/sh
# Every score in docs/accuracy.md, for the `torchlint` on PATH. Needs torch, pip to fetch the packages,
# and the clones that clones.py describes.
set -eu
cd "$(dirname "$0")"

python rates.py
python score.py repos fresh.tsv
python score.py repos shipped.tsv
python score.py commits commits.tsv
python score.py cases ../../tests/cases
python score.py cases ../../tests/cases/indirect
python score.py fixes ../../tests/cases
python score.py fixes ../../tests/cases/rewrites
python score.py fixes ../../tests/cases/indirect
python score.py confirm ../../tests/cases
python score.py sites sites.tsv
python score.py history history.tsv
