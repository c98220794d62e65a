"""Score raw rows with an export, where PyTorch is not installed:

reclick export MODEL --out EXPORT                 # where the model was trained

pip install -r EXPORT/requirements.txt            # where it will score
pip install --no-deps .                           # in reclick's folder, or give its wheel
python score_export.py EXPORT ROWS > scores.csv
"""

import sys

import polars as pl

import reclick

folder, rows = sys.argv[1:]
model = reclick.load_export(folder)
# A file, or a Polars, pandas or Arrow frame, with the columns that `reclick predict` would take.
scores = model.predict(rows)
pl.DataFrame({"score": scores}).write_csv(sys.stdout.buffer)
