import pandas as pd

ID, ROWS = "record_id", "rows.parquet"


def read(folder):
    return pd.read_parquet(folder / ROWS)


def ingest_for_scoring(path, config, out, forgotten, contract=None):
    rows = pd.read_csv(path, dtype={ID: "str", "patient_id": "str"})
    wanted = [not forgotten.covers("toy", *ids) for ids in zip(rows["patient_id"], rows[ID], strict=True)]
    rows[wanted].to_parquet(out / ROWS, index=False)


def reach(folder):
    return pd.Series(0.0, read(folder)[ID])


def identities(folder):
    rows = read(folder)
    return pd.DataFrame({"id": rows[ID], "patient_id": rows["patient_id"], "files": [[]] * len(rows)})


def drop(folder, ids):
    rows = read(folder)
    rows[~rows[ID].isin(ids)].to_parquet(folder / ROWS, index=False)


def members(data):
    return read(data / "labels").rename(columns={ID: "id"})[["patient_id", "id", "split"]]


def labelled(folder):
    return read(folder)
