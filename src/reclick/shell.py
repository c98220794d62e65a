"""Commands that are printed for the user to copy."""

import re
import shlex
import sys


def quoted(word: object) -> str:
    """One argument. Windows' cmd takes single quotes as text, so there they are double."""
    text = str(word)
    if sys.platform != "win32":
        return shlex.quote(text)
    if re.fullmatch(r"[\w+=:./\\-]+", text):
        return text
    # Backslashes before a quote would escape it.
    return '"' + re.sub(r'(\\*)("|\Z)', lambda end: 2 * end[0], text) + '"'
