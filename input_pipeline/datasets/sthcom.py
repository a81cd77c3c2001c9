"""Sth-com (Li et al., 2024): a compositional split of Something-Something V2."""

from pathlib import Path

from input_pipeline import files
from input_pipeline.datasets import downloads, register_dataset, sthcom_subsets
from input_pipeline.labels import Labels, read_labels
from input_pipeline.settings import DataSettings

_HOW_TO_GET_IT = """\
Sth-com needs two downloads:
  1. The Something-Something V2 videos, unpacked and left as .webm files:
     https://www.qualcomm.com/developer/software/something-something-v-2-dataset
  2. train_pairs.json, val_pairs.json and test_pairs.json, from data_split/sth_com in
     https://github.com/KHU-VLL/RCORE (the train file in C2C's repository is not the same)
Then set two fields:
  --config.data.videos=FOLDER_OF_VIDEOS --config.data.labels=FOLDER_OF_SPLITS"""
# RCORE's Temporal verbs, which need the order of frames, and its Static ones, which do not.
VERB_GROUPS = files.read_json(Path(__file__).with_name("sthcom_verb_groups.json"))


@register_dataset("sthcom", fields=["subset"], verb_groups=VERB_GROUPS)
def read(settings: DataSettings) -> Labels:
    def read_folder(folder: Path, videos: Path) -> Labels:
        labels = read_labels(folder, videos)
        return sthcom_subsets.SUBSETS[settings.subset](labels) if settings.subset else labels

    return downloads.read(settings, read_folder, _HOW_TO_GET_IT)
