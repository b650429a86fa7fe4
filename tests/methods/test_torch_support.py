import pytest
import torch

from wardflow.methods.torch_support import choose_device, copy_state, load_model, save_model, seeded


def test_seeded_repeats_and_leaves_the_global_state():
    before = torch.get_rng_state()
    with seeded(3):
        first = torch.rand(4)
    with seeded(3):
        assert torch.equal(first, torch.rand(4))
    with seeded(4):
        assert not torch.equal(first, torch.rand(4))
    assert torch.equal(before, torch.get_rng_state())


def test_a_checkpoint_is_a_copy():
    layer = torch.nn.Linear(2, 2)
    checkpoint = copy_state(layer)
    torch.nn.init.zeros_(layer.weight)
    assert checkpoint["weight"].any()


def test_files_round_trip_and_refuse_other_kinds_versions_and_damage(tmp_path):
    weights = torch.arange(6.0).reshape(2, 3).T
    save_model(tmp_path, "toy", 1, {"units": 3}, {"w": weights})
    settings, tensors = load_model(tmp_path, "toy", 1)
    assert settings == {"units": 3}
    assert torch.equal(tensors["w"], weights)
    with pytest.raises(ValueError, match="another kind"):
        load_model(tmp_path, "other", 1)
    with pytest.raises(ValueError, match="format version 1"):
        load_model(tmp_path, "toy", 2)
    (tmp_path / "weights.safetensors").write_bytes(b"cut")
    with pytest.raises(ValueError, match="no readable"):
        load_model(tmp_path, "toy", 1)


@pytest.mark.parametrize("device", ["gpu", "cuda:99"])
def test_an_absent_device_is_named(device):
    with pytest.raises(ValueError, match=device):
        choose_device(device)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[]", "did not write"),
        ("3", "did not write"),
        ("{}", "did not write"),
        ('{"format_version": 99}', "Upgrade"),
    ],
)
def test_foreign_or_newer_settings_are_refused(text, message, tmp_path):
    save_model(tmp_path, "toy", 1, {}, {"w": torch.ones(1)})
    (tmp_path / "model.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        load_model(tmp_path, "toy", 1)
