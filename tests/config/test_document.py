import pytest

from tests.support import REPOSITORY
from wardflow.config.document import parse_params, read_params, render_params
from wardflow.config.section import Section
from wardflow.core.errors import ConfigError
from wardflow.tasks.demo import DEMO


def test_rendered_params_read_back_equal(tmp_path):
    params = parse_params({**DEMO, "split": {"salt": "no: #yes\n007"}})
    (tmp_path / "params.yaml").write_text(render_params(params))
    assert read_params(tmp_path / "params.yaml") == params


def test_every_setting_has_a_comment():
    def undescribed(section):
        for name, field in type(section).model_fields.items():
            value = getattr(section, name)
            if isinstance(value, Section):
                yield from undescribed(value)
            elif not field.description:
                yield name

    assert list(undescribed(parse_params(DEMO))) == []


def test_the_repositorys_params_are_the_demos():
    assert (REPOSITORY / "params.yaml").read_text() == render_params(parse_params(DEMO))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("split:\n  sallt: x", "split: unknown key 'sallt'. Did you mean 'salt'"),
        ("seed: many", "seed: Input should be a valid integer"),
        ("split: {test: 0.6, validation: 0.5}", "together must be under 1"),
        ("seed: 1\nseed: 2", "line 2: 'seed' is set twice"),
        ("split:\n\tsalt: x", "line 2"),
        ("- a list", "top level"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    (tmp_path / "params.yaml").write_text(text)
    with pytest.raises(ConfigError, match=message):
        read_params(tmp_path / "params.yaml")
