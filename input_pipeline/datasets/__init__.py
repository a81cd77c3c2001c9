"""One reader per dataset. `data.dataset` chooses it."""

from collections.abc import Callable

from input_pipeline.datasets import (
    benchmark,
    custom,
    ek100com,
    generated,
    havid,
    impact,
    meccano,
    sthcom,
)
from input_pipeline.labels import Labels
from input_pipeline.settings import DataSettings

_READERS: dict[str, Callable[[DataSettings], Labels]] = {
    "benchmark": benchmark.read,
    "custom": custom.read,
    "ek100com": ek100com.read,
    "generated": generated.read,
    "havid": havid.read,
    "impact": impact.read,
    "meccano": meccano.read,
    "sthcom": sthcom.read,
}


def read(settings: DataSettings) -> Labels:
    return _READERS[settings.dataset](settings)
