"""Clips to waveforms: sources, decoding, resampling and augmentation.

`_input_validation` converts a clip to a `Source`, `decoding` gives a `Decoder` for it, and `_read`
turns that decoder's blocks into a waveform.
"""

from ._augment import (
    DEFAULT_SPEEDS as DEFAULT_SPEEDS,
    Augmentation as Augmentation,
    augment_waveform as augment_waveform,
    simulate_telephone as simulate_telephone,
)
from ._clip import (
    MAX_CHANNELS as MAX_CHANNELS,
    MAX_RATE as MAX_RATE,
    MIN_RATE as MIN_RATE,
    Clip,
    get_source_path as get_source_path,
)
from ._energy import (
    HOP_DURATION as HOP_DURATION,
    MIN_DURATION as MIN_DURATION,
    check_audible as check_audible,
    compute_hop_energies as compute_hop_energies,
    estimate_loud_energy as estimate_loud_energy,
)
from ._input_validation import as_source as as_source, is_pair as is_pair
from ._iteration import iterate_clips as iterate_clips, list_clips as list_clips
from ._read import (
    read_format as read_format,
    read_waveforms as read_waveforms,
    stream_waveforms as stream_waveforms,
)
from ._regions import (
    crop_regions as crop_regions,
    extract_regions,
    get_full_region as get_full_region,
    sum_durations as sum_durations,
)
from ._samples import as_float as as_float, mix_channels as mix_channels, resample as resample
from ._source import Samples as Samples, Source as Source

# These three are documented here, but run on the executor, which imports this package.
lazy from ..execution import Frames, find_unusable, load

__all__ = ["Clip", "Frames", "extract_regions", "find_unusable", "load"]
