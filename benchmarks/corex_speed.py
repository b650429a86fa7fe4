"""CPU time, objective and cluster recovery of LinearCorex, beside the authors' `linearcorex` with its defaults.

    pip install -e '.[benchmarks]'
    python benchmarks/corex_speed.py           # p = 512 and 2,048, with the peer
    python benchmarks/corex_speed.py 512       # one width
    python benchmarks/corex_speed.py --wide    # p = 8,192 to 100,000, which the peer cannot finish

The data are synthetic: 300 rows, 64 factors, snr 0.1. Everything runs on one thread, after a warm-up.
"""

import argparse
import resource
import time

import numpy as np
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from wardflow.methods.corex.estimator import LinearCorex
from wardflow.methods.corex.synthetic import modular_table

ROWS, FACTORS, SNR, SEEDS = 300, 64, 0.1, (0, 1, 2)


def ours(table, n_factors=FACTORS, **options):
    model = LinearCorex(n_factors, **options).fit(table)
    return model.tc_, model.labels_


def refined(table):
    return ours(table, one_parent_refinement=True)


def peer(table, n_factors=FACTORS):
    from linearcorex import Corex

    model = Corex(n_hidden=n_factors, seed=0).fit(table.copy())
    # Its own `clusters` reads the weights, which recovers less than this rule, the one that ours uses.
    return float(model.tc), np.abs(model.moments["rho"]).argmax(axis=0)


def measure(method, n_variables, seed):
    table, parents = modular_table(ROWS, n_variables, FACTORS, SNR, seed=seed)
    start = time.process_time()
    objective, labels = method(table)
    result = time.process_time() - start, objective, adjusted_rand_score(parents, labels)
    print(f"p {n_variables:>7,} seed {seed} {method.__name__:>7}: {line(result)}", flush=True)
    return result


def line(result):
    return "{:7.2f} s  J {:9.3f}  ARI {:.3f}".format(*result)


def compare(methods, n_variables):
    results = np.median(
        [[measure(method, n_variables, seed) for method in methods] for seed in SEEDS], axis=0
    )
    for method, result in zip(methods, results, strict=True):
        print(f"p {n_variables:>7,} median {method.__name__:>7}: {line(result)}")
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--wide", action="store_true")
    parser.add_argument("widths", type=int, nargs="*", default=[512, 2048])
    parser.add_argument("--without-peer", action="store_true")
    arguments = parser.parse_args()
    methods = [ours] if arguments.wide or arguments.without_peer else [ours, peer]
    for method in methods:
        method(modular_table(100, 64, 4, 1.0)[0], 4)
    if arguments.wide:
        compare([ours, refined], 8192)
        for n_variables in (25_000, 50_000, 100_000):
            measure(ours, n_variables, 0)
        print(
            f"Peak memory, the table included: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB"
        )
        return
    for n_variables in arguments.widths:
        seconds = compare(methods, n_variables)[:, 0]
        if peer in methods:
            print(f"p {n_variables:>7,}: {seconds[1] / seconds[0]:.0f} times faster")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
