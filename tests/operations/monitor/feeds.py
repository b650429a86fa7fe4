"""Copies of stays' files, with faults planted in them."""

import random


def export(files, folder, *changes):
    """Each change takes a stay's columns as lists of text, a random generator and the site."""
    rng = random.Random(0)
    for file in files:
        header, *rows = (line.split("|") for line in file.read_text().splitlines())
        columns = dict(zip(header, map(list, zip(*rows, strict=False)), strict=False))
        for change in changes:
            change(columns, rng, file.parent.name[-1])
        lines = [columns, *zip(*columns.values(), strict=True)]
        (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
        (folder / file.parent.name / file.name).write_text("".join("|".join(line) + "\n" for line in lines))
    return folder


def thinned(column, kept, sites="AB"):
    def change(columns, rng, site):
        if site in sites:
            columns[column] = [cell if rng.random() < kept else "NaN" for cell in columns[column]]

    return change


def converted(column, scale, shift=0, share=1):
    def change(columns, rng, site):
        if rng.random() < share:
            columns[column] = [
                c if c == "NaN" else f"{float(c) * scale + shift:.4g}" for c in columns[column]
            ]

    return change


def cut_off(columns, rng, site):
    hours = rng.randint(1, len(columns["ICULOS"]))
    columns.update({name: cells[:hours] for name, cells in columns.items()})
