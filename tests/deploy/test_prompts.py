from pathlib import Path

import pytest

from camoseg import CamosegError, Segmenter
from tests.helpers import load_json_lines, save_image, scene, write_prompted_model

BRIGHT, DARK = (32, 16, 64, 48), (0, 0, 128, 64)


@pytest.fixture
def model():
    save_image(Path("a.png"), scene())
    return write_prompted_model(Path("m.onnx"))


@pytest.mark.parametrize(
    ("options", "box"), [([], BRIGHT), (["--prompt", "owl"], BRIGHT), (["--prompt", " Moth"], DARK)]
)
def test_run_picks_a_prompt_and_names_it(options, box, cli, model):
    status, messages = cli("run", "a.png", "--model", model, "--json", "o.jsonl", *options)
    assert (status, tuple(load_json_lines("o.jsonl")[0]["objects"][0]["box"])) == (0, box)
    assert f"prompt '{'owl' if box == BRIGHT else 'moth'}'" in messages[0]


def test_a_frames_own_prompt_holds_for_that_frame_alone(model):
    segmenter = Segmenter(model, prompt="moth")
    assert [segmenter(scene(), prompt).objects[0].box for prompt in (None, "owl", None)] == [DARK, BRIGHT, DARK]
    with pytest.raises(CamosegError, match="no prompt 'crab'"):
        segmenter(scene(), "crab")


def test_an_unknown_prompt_lists_those_available(refused, model, bright_model):
    assert refused("run", "a.png", "--model", model, "--prompt", "crab").endswith("choose from 'owl', 'moth'")
    assert "takes no prompt" in refused("run", "a.png", "--model", bright_model, "--prompt", "crab")
    assert not Path("camoseg-output").exists()
