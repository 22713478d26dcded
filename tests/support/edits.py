"""Edits as a model writes them."""


def search(path, old, new):
    return f"{path}\n```\n<<<<<<< SEARCH\n{old + chr(10) * bool(old)}=======\n{new}\n>>>>>>> REPLACE\n```\n"


def whole(path, text):
    return f"{path}\n```\n{text.rstrip()}\n```\n"
