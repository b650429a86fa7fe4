"""Recovery of planted clusters as variables are added, beside scikit-learn's methods.

    python benchmarks/corex_recovery.py docs/images/corex_recovery.png

The data are synthetic: 300 rows, 64 factors, snr 0.1, one seed. Every method is told the number of factors.
"""

import argparse
import warnings

import numpy as np
from sklearn.cluster import AgglomerativeClustering, KMeans, SpectralClustering
from sklearn.decomposition import PCA, FactorAnalysis, FastICA
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

from wardflow.methods.corex.estimator import LinearCorex
from wardflow.methods.corex.synthetic import modular_table
from wardflow.reports.blocks import canvas

ROWS, FACTORS, SNR = 300, 64, 0.1
WIDTHS = (512, 1024, 2048, 4096)
GENERATORS = {
    "One parent": {},
    "Extra parents": {"extra_parents": 0.1},
    "Mixed signs and snr": {"uneven": True},
}


def strongest(loadings):
    return np.abs(loadings).argmax(axis=0)


def spectral(z):
    affinity = (z.T @ z / len(z)) ** 2
    return SpectralClustering(FACTORS, affinity="precomputed", random_state=0).fit_predict(affinity)


METHODS = {
    "Linear CorEx": lambda z: LinearCorex(FACTORS).fit(z).labels_,
    "with the refinement": lambda z: LinearCorex(FACTORS, one_parent_refinement=True).fit(z).labels_,
    "PCA": lambda z: strongest(PCA(FACTORS, random_state=0).fit(z).components_),
    "Factor analysis, varimax": lambda z: strongest(
        FactorAnalysis(FACTORS, rotation="varimax").fit(z).components_
    ),
    # The sources are the loadings, which are sparse. The factors are Gaussian, and ICA could not tell them apart.
    "ICA": lambda z: strongest(FastICA(FACTORS, random_state=0).fit_transform(z.T).T),
    "k-means": lambda z: KMeans(FACTORS, n_init=10, random_state=0).fit_predict(z.T),
    "Spectral": spectral,
    "Hierarchical, Ward": lambda z: AgglomerativeClustering(FACTORS).fit_predict(z.T),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("picture")
    picture = parser.parse_args().picture
    drawing = canvas(9, 3.4)
    for axes, (title, options) in zip(drawing.subplots(1, 3, sharey=True), GENERATORS.items(), strict=True):
        tables = [modular_table(ROWS, width, FACTORS, SNR, **options) for width in WIDTHS]
        for number, (name, method) in enumerate(METHODS.items()):
            found = [adjusted_rand_score(parents, method(scale(table))) for table, parents in tables]
            print(f"{title:<20} {name:<25}", *(f"{value:6.3f}" for value in found), flush=True)
            axes.plot(WIDTHS, found, "o-" if number < 2 else ".--", label=name)
        axes.set(title=title, xscale="log", xlabel="Variables")
        axes.set_xticks(WIDTHS, [f"{width:,}" for width in WIDTHS])
        axes.minorticks_off()
    drawing.axes[0].set_ylabel("Adjusted Rand index")
    drawing.axes[-1].legend()
    drawing.savefig(picture, dpi=110)


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        main()
