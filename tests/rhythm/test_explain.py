import numpy as np

from tests.rhythm.test_branch import CONFIG, made_up  # noqa: F401
from wardflow.core.forgotten import Forgotten
from wardflow.rhythm.scoring.model import Model
from wardflow.rhythm.sources import stored
from wardflow.rhythm.synthetic import make_rhythm, write_record


def test_a_folders_page_shows_what_looks_shockable_and_names_what_it_leaves_out(made_up, tmp_path):  # noqa: F811
    rng = np.random.default_rng(1)
    sinus, fibrillation = (make_rhythm(code, 8, 250, rng) for code in ("N", "VF"))
    spoilt = fibrillation * 0.05
    strips = {"a": sinus, "b": fibrillation, "c": spoilt, "d": spoilt, "e": spoilt, "f": np.tile(spoilt, 2)}
    for name, wave in strips.items():
        write_record(tmp_path / "new" / name, wave, 250, [])
    (tmp_path / "new" / "broken.hea").write_text("broken")
    stored.ingest_for_scoring(tmp_path / "new", CONFIG, tmp_path / "out", Forgotten())
    chapters = Model(made_up).explain(tmp_path / "out", None, CONFIG)
    assert [chapter.title for chapter in chapters] == ["Not shown", "Record f", "Record c", "Record d"]
    for words in ("shows 3 of 7 records", "look shockable: e.", "alerts: b.", "Not read: broken"):
        assert words in str(chapters[0].sections)
