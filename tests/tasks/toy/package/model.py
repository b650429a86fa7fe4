import pandas as pd
from scipy.special import expit
from wardflow.toy.stored import ID, ROWS, read

from wardflow.core.files import read_json


class Model:
    def __init__(self, folder):
        self._weights = read_json(folder / "fit" / "weights.json")

    def score_ingested(self, folder, patients=None):
        rows = read(folder)
        rows = rows if patients is None else rows[rows["patient_id"].isin(patients)]
        risk = expit(self._weights["slope"] * rows["value"] + self._weights["intercept"])
        return rows[[ID]].assign(risk=risk, not_scored=pd.Series(dtype="str"))

    def write_contract(self, ingested, patients, out):
        (out / "none").touch()

    def read_contract(self, folder):
        return None

    def score_checked(self, folder, contract, config):
        return self.score_ingested(folder).assign(caution=pd.Series(dtype="str"))

    def write_probe(self, folder):
        pd.DataFrame({ID: ["a", "b"], "patient_id": "probe", "value": [0.0, 1.0]}).to_parquet(folder / ROWS)

    def explain(self, folder, contract, config):
        return []
