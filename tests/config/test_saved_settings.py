"""What a user saved outranks the shipped models' configs, and yields to their own files."""

from mask2camouflage.config import read_config
from mask2camouflage.config.zoo import get_config_file

SAVED = {"TEST": {"SECOND_LOOK": 0.11, "DETECTIONS_PER_IMAGE": 3}}


def test_saved_settings_lie_between_a_shipped_config_and_the_users_own(tmp_path):
    own = tmp_path / "own.yaml"
    own.write_text("_BASE_: mask2camouflage://dinov2_base\nTEST: {DETECTIONS_PER_IMAGE: 7}")
    keys = read_config(own, SAVED)["TEST"]
    assert (keys["SECOND_LOOK"], keys["DETECTIONS_PER_IMAGE"]) == (0.11, 7)


def test_the_papers_configs_outrank_saved_settings():
    assert read_config(get_config_file("R50"), SAVED) == read_config(get_config_file("R50"))
