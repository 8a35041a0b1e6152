"""A place in the user's source."""

from pathlib import PureWindowsPath


class Location(str):
    """It reads as `models.py:48`, and keeps the folders so that the file can be found."""

    __slots__ = ("path",)
    path: str

    @staticmethod
    def of(where: str) -> "Location":
        """From `path:line`, whichever system's path it is."""
        path, colon, line = where.rpartition(":")
        location = Location(PureWindowsPath(path).name + colon + line)
        location.path = path
        return location
