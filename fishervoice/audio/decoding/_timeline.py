"""Timestamps to sample indices."""

from dataclasses import dataclass

# A larger jump forward is a corrupt or restarted clock, not a pause.
MAX_GAP_SECONDS = 1800
MAX_OVERLAP_SECONDS = 1
# Recorders that read a wall clock are this far off without any audio being lost.
_JITTER_SECONDS = 0.1


@dataclass
class Timeline:
    """The positions of a stream's frames, in samples from the start of the recording.

    Frames are contiguous unless their timestamps show a gap or an overlap. `offset` is the
    position of timestamp 0, and `packet_origin` that of the first packet before any trimming.
    A timestamp may be off by up to `rounding_error` samples.
    """

    rate: int
    samples_per_tick: float
    offset: float
    packet_origin: int
    rounding_error: float

    def _snap_to_frames(self, distance: float, frame_size: int) -> int:
        snapped = round(distance / frame_size) * frame_size
        return snapped if abs(snapped - distance) < self.rounding_error else round(distance)

    def convert_timestamp(self, timestamp: int, frame_size: int) -> int:
        """Return a frame's position, undoing the rounding of a time base such as 1 ms."""
        distance = timestamp * self.samples_per_tick + self.offset - self.packet_origin
        return self.packet_origin + self._snap_to_frames(distance, frame_size)

    def compute_jump(
        self, timestamp: int, tick_count: int, frame_size: int, position: int, allow_jitter: bool
    ) -> int:
        """Return the gap (positive) or overlap (negative) between `position` and a frame.

        `tick_count` is the time since the previous frame. A discontinuity gives 0, and shifts all
        later timestamps.
        """
        distance = self.convert_timestamp(timestamp, frame_size) - position
        if not (jump := self._snap_to_frames(distance, frame_size)):
            return 0
        if not -MAX_OVERLAP_SECONDS * self.rate < jump < MAX_GAP_SECONDS * self.rate:
            self.offset -= jump
            return 0
        if jump < 0 and tick_count * self.samples_per_tick < frame_size / 2:
            return 0  # the clock has stalled; dropping samples would lose the recording
        is_packet_loss = jump > 0 and jump % frame_size == 0 and frame_size > self.rate / 100
        is_jitter = allow_jitter and abs(jump) < _JITTER_SECONDS * self.rate and not is_packet_loss
        return 0 if is_jitter else jump
