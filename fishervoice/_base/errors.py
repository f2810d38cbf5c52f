"""Errors that identify the clip that caused them."""


class ClipError(ValueError):
    """A clip cannot be used.

    Parameters
    ----------
    cause : str
        The problem with the clip.
    index : int, optional
        The clip's index in the caller's list.
    name : str, optional
        The clip's path, or a description of it.
    """

    def __init__(self, cause: str, index: int | None = None, name: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.index = index
        self.name = name

    def __str__(self) -> str:
        if self.index is None:
            return self.cause
        return (
            f"Clip {self.index} ({self.name}): {self.cause}. "
            "fishervoice.audio.find_unusable(clips) lists every such clip at once."
        )


class UnreadableAudioError(ClipError):
    """A clip is missing, is not audio, is damaged or is past a limit.

    The attributes `index`, `name` and `cause` say which clip, and why.
    """


class NoSpeechError(ClipError):
    """A clip has no speech: it is silent, too short, or only noise or music.

    The attributes `index`, `name` and `cause` say which clip, and why.
    """
