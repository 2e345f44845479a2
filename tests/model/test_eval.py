import json
from pathlib import Path

import numpy as np
import pytest

from model.evaluation.threshold import choose_threshold
from model.evaluation.video import flicker
from tests.helpers import SHARED, needs_shared, save_image, save_video, scene


@pytest.fixture
def evaluate(cli):
    def call(*arguments):
        assert cli("eval", *arguments, "--json", "scores.json")[0] == 0
        return json.loads(Path("scores.json").read_text())

    return call


@pytest.fixture
def _two_photos():
    """The brightness model is right about the first and sees nothing in the second."""
    for name, image in (("a", scene(size_wh=(64, 64))), ("b", np.zeros((64, 64, 3), np.uint8))):
        save_image(Path(f"set/Imgs/{name}.png"), image)
        save_image(Path(f"set/GT/{name}.png"), scene(size_wh=(64, 64)))


@pytest.mark.usefixtures("_two_photos")
def test_a_model_and_its_saved_predictions_score_as_worked_out(evaluate, bright_model):
    scores = evaluate("--data", "set", "--model", bright_model)
    assert (scores["images"], scores["detection_rate"], scores["mae"]) == (2, 0.5, 0.125)
    assert evaluate("--data", "set", "--predictions", "set/Imgs") == scores
    perfect = evaluate("--data", "set", "--predictions", "set/GT")
    assert [perfect[key] for key in ("s_measure", "e_measure", "weighted_f")] == pytest.approx([1, 1, 1], abs=0.005)


def test_false_alarms_are_the_share_of_empty_scenes_with_an_object(evaluate, bright_model):
    for index, level in enumerate((255, 100, 0, 0)):
        save_image(Path(f"empty/{index}.png"), scene() // 255 * level)
    assert evaluate("--empty", "empty", "--model", bright_model) == {"empty_images": 4, "false_alarm_rate": 0.25}


@pytest.mark.usefixtures("_two_photos")
def test_a_missing_prediction_is_never_skipped(refused):
    save_image(Path("predictions/a.png"), scene())
    assert "no prediction for b" in refused("eval", "--data", "set", "--predictions", "predictions")


@pytest.mark.parametrize(
    ("objects", "empty", "expected"),
    [([0.8], [0.6], 0.7), ([0.1, 0.8, 0.8, 0.8], [0.4, 0.4, 0.4, 0.0], 0.6), ([0.9], [], 0.5)],
)
def test_the_threshold_lies_in_the_middle_of_the_best_gap(objects, empty, expected):
    assert choose_threshold(objects, empty) == expected


@needs_shared
def test_published_predictions_get_their_known_scores(evaluate):
    scores = evaluate("--data", SHARED / "test/CAMO", "--predictions", SHARED / "published/AINet-CAMO")
    expected = {"s_measure": 0.8397, "e_measure": 0.9093, "weighted_f": 0.7926, "mae": 0.0561}
    assert {key: scores[key] for key in expected} == pytest.approx(expected, abs=0.0005)


@needs_shared
def test_the_shipped_model_holds_its_validation_scores(evaluate):
    scores = evaluate("--data", SHARED / "val", "--empty", SHARED / "empty/val")
    assert scores["s_measure"] >= 0.845
    assert scores["detection_rate"] >= 0.93
    assert scores["false_alarm_rate"] <= 0.1


@needs_shared
def test_the_shipped_models_attributes_beat_the_constant_guess(cli):
    assert cli("eval", "--data", SHARED / "val", "--json", "s.json")[0] == 0
    assert json.loads(Path("s.json").read_text())["attribute_mse"] <= 0.004


@pytest.fixture
def _clips():
    """The object is always there, and the model misses it in one frame of ten."""
    Path("set").mkdir()
    save_video(Path("set/a.mp4"), [scene() * (index != 4) for index in range(10)])
    for index in range(10):
        save_image(Path(f"set/a/GT/{index + 5}.png"), scene())


@pytest.mark.usefixtures("_clips")
@pytest.mark.parametrize("data", [["set"], ["set/a.mp4"], ["set/a.mp4", "--masks", "set/a/GT"]])
def test_a_video_scores_as_worked_out(evaluate, bright_model, data):
    scores = evaluate("--data", *data, "--model", bright_model, "--no-smooth")
    assert (scores["frames"], scores["iou"], scores["flicker"]) == pytest.approx((10, 0.9, 2 / 9), abs=0.01)
    assert scores["clips"]["a.mp4"]["iou"] == scores["iou"]


@pytest.mark.usefixtures("_clips")
@pytest.mark.parametrize("masks", [9, 11])
def test_a_video_needs_a_mask_for_each_frame(cli, bright_model, masks):
    Path("set/a/GT/5.png").unlink() if masks == 9 else save_image(Path("set/a/GT/99.png"), scene())
    status, lines = cli("eval", "--data", "set", "--model", bright_model)
    assert (status, lines[-1]) == (1, f"error: set/a.mp4: has 10 frames, but set/a/GT has {masks} masks")


def test_following_a_moving_object_is_no_flicker():
    first, second = (scene((x, 16, x + 32, 48))[..., 0] > 0 for x in (0, 8))
    assert flicker((first, first), (second, second)) == 0
    assert flicker((first, first), (second, first)) == 16 / 40
