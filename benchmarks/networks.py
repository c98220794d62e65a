"""Rows per second of all the networks, in whole passes on workload H of speed.py.

    python benchmarks/networks.py

No pass here resets its bank: on so few rows, a reset of five million would be most of the time.
The last column is the time for histories of 1 to 100 over that for histories of 100, the length
that padding would give them all. A network that spends nothing on padding is well below 1.
"""

import argparse

import torch
from passes import Passes, median_seconds
from reporting import header, row
from workloads import LONGEST_HISTORY, with_histories

from reclick.networks import NETWORKS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=30_720, help="rows in a pass")
    arguments = parser.parse_args()
    ragged, full = (with_histories(arguments.rows, shortest) for shortest in (1, LONGEST_HISTORY))
    print(f"{arguments.rows:,} rows a pass, {torch.get_num_threads()} threads")
    header("network", "rows/s", "against dnn", "time against full histories")
    rates = {}
    for network in NETWORKS:
        runs = {"ragged": Passes(network, ragged, "direct").train}
        if network in ("dien", "mimn"):
            runs["full"] = Passes(network, full, "direct").train
        seconds = median_seconds(runs, repeats=1)
        rates[network] = arguments.rows / seconds["ragged"]
        share = f"{seconds['ragged'] / seconds['full']:.2f}" if "full" in seconds else ""
        row(network, f"{rates[network]:,.0f}", f"{rates[network] / rates['dnn']:.2f}", share)


if __name__ == "__main__":
    main()
