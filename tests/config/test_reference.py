import json

import pytest

from tests.support import wardflow
from wardflow.config.document import parse_params
from wardflow.config.reference import all_settings, as_markdown, settings_under
from wardflow.config.section import Section
from wardflow.core.errors import ConfigError
from wardflow.tasks.demo import DEMO


def values(section, prefix=""):
    for name, plain in section.model_dump(mode="json").items():
        value = getattr(section, name)
        if isinstance(value, Section):
            yield from values(value, f"{prefix}{name}.")
        else:
            yield prefix + name, plain


def test_each_setting_is_listed_with_the_value_that_it_takes_when_left_out():
    listed = {setting.key: setting for setting in all_settings()}
    for key, value in values(parse_params(DEMO)):
        if not key.endswith(("source.format", "source.path")):
            assert json.loads(listed[key].default) == value, key
    assert listed["ecg.source.path"].default is None
    assert listed["serve.port"].takes == "whole number from 1 up to 65,535"
    assert {"icu.variables.NAME.codes", "icu.task.rule[].above"} <= set(listed)


def test_every_setting_has_a_description():
    assert [setting.key for setting in all_settings() if not setting.description] == []


def test_the_page_has_one_row_for_each_setting():
    settings = all_settings()
    assert as_markdown(settings).count("\n| `") == sum(bool(setting.takes) for setting in settings)


def test_a_key_gives_its_section_alone():
    assert [s.key for s in settings_under("rhythm.labels")] == ["rhythm.labels", "rhythm.labels.rapid_bpm"]


@pytest.mark.parametrize(
    ("key", "hint"), [("icu.tsak", "icu.task"), ("promotion", "icu.promotion or ecg.promotion")]
)
def test_an_unknown_key_gets_a_hint(key, hint):
    with pytest.raises(ConfigError, match=hint):
        settings_under(key)


def test_the_command_needs_no_workspace(tmp_path):
    assert 'icu.promotion: "manual"' in wardflow("settings", "icu.promotion", cwd=tmp_path).stdout
    [port] = json.loads(wardflow("settings", "serve.port", "--json", cwd=tmp_path).stdout)["settings"]
    assert port["default"] == "4200"
